// The `csx.*` flags, which Model Zoo sets through callbacks.
#pragma once

#include "trainer/callbacks/catalog.h"

namespace waferloom {

/// The flags of Cerebras's stack that change nothing here.
Keys idleFlags();
Type<MicroBatching> microBatchType();

/// It builds no callback, and only changes how the steps are compiled.
struct FlagsConfig : CallbackConfig {
  static constexpr const char* kMicroBatch = "csx.performance.micro_batch_size";

  FlagsConfig(const Source& source, bool inTraining, bool inValidation)
      : CallbackConfig(source), inTraining(inTraining), inValidation(inValidation) {}

  bool inTraining;
  bool inValidation;
  std::optional<MicroBatching> microBatch = field(kMicroBatch, microBatchType(), kUnset,
                                                  "The samples on a wafer at once; by default `auto`. Null keeps the "
                                                  "batch whole, and `explore` prints a table of sizes");
  OtherKeys idle = withoutEffect(idleFlags());

  std::shared_ptr<Callback> build(const CallbackContext& /*context*/) const override { return nullptr; }

  void setFlags(BackendOptions& options, bool areForAllSteps) const override;
};

}  // namespace waferloom
