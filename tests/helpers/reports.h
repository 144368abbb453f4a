// For tests of what a compile decides: its report, and wafers on which it has to save SRAM.
#pragma once

#include <nlohmann/json.hpp>

#include "tests/helpers/training.h"

namespace waferloom::testing {

inline nlohmann::json reportIn(const BackendOptions& options, const std::string& graph = "train") {
  return nlohmann::json::parse(readFile(options.modelDir / "report" / (graph + ".json")));
}

inline nlohmann::json compiled(const Recipe& recipe, const Tensors& batch, BackendOptions options) {
  options.goal = Goal::Compile;
  // Nothing will run, so no kernel need be compiled for the host.
  options.engine.hostMemoryBytes = 0;
  makeBackend(recipe, options)->prepareTraining(batch);
  return reportIn(options);
}

inline BackendOptions inMicroBatches(BackendOptions options, int64_t size) {
  options.compile.microBatch = options.validationMicroBatch = {MicroBatching::Mode::Pinned, size};
  return options;
}

/// Code takes no room, since it would be most of what so small a model needs.
inline BackendOptions withSram(BackendOptions options, int64_t bytes) {
  Wafer& wafer = options.compile.wafer;
  wafer.reservedSramBytes = wafer.codeBytesPerKernel = wafer.codeBytesPerOp = 0;
  wafer.sramBytes = bytes;
  return options;
}

/// With `share` of the SRAM that the step takes if it may keep everything.
inline BackendOptions squeezed(const Recipe& recipe, const Tensors& batch, const BackendOptions& options,
                               double share) {
  const double roomy = compiled(recipe, batch, withSram(options, 1 << 24))["sram"]["peak_bytes_per_pe"];
  return withSram(options, static_cast<int64_t>(share * roomy));
}

inline constexpr double kAlwaysSpill = 0;
inline constexpr double kNeverSpill = 1e12;

}  // namespace waferloom::testing
