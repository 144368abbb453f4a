// What a stage takes in time and SRAM, judged before its movements exist.
#pragma once

#include "passes/grid/dataflow.h"
#include "passes/options.h"

namespace waferloom {

struct StagePrice {
  /// For one micro-batch, forward and backward.
  double computeCycles = 0;
  double transferCycles = 0;
  /// What passes its ports once for each batch: weights and gradients.
  double loadedBytes = 0;
  /// On the fullest PE: one copy of each tensor as it rests, and all that does not depend on the numbers of copies.
  std::vector<int64_t> restingBytes;
  int64_t steadyBytes = 0;

  /// Without code. `alike` may differ from the stage that was priced in its numbers of copies.
  int64_t sramBytes(const Dataflow& alike) const;
};

/// Searching for layouts is slow, so `placements` may be those found for another rectangle of about this size.
StagePrice priceStage(const Dataflow& stage, const std::vector<Layout>& placements, GridSize size,
                      const CompileOptions& options);

}  // namespace waferloom
