// Matrix products that a grid program cannot say. Each adds code to a lowering whose program declares its buffers.
#pragma once

#include "passes/pe/lowering.h"

namespace waferloom::pe {

/// Cannon's algorithm on a square: after a skew, each PE multiplies its tiles while passing them west and north.
struct Cannon {
  /// A product that is sliced along its sum, one slice for each PE of a row. Its inputs are windows of two slots.
  const waferloom::Instruction& product;
  /// The matrices, dealt out over the square.
  std::array<BufferId, 2> inputs;

  void lower(Lowering& lowering) const;
  double estimatedCycles(const waferloom::Program& program, const Wafer& wafer) const;
};

/// Weight streaming as the hardware does it: each weight that is not zero goes down the column that holds its input
/// feature, and starts one multiply-add over each PE's tokens.
struct StreamedProduct {
  /// A weight travels as its feature among the column's, its output, and its value.
  static constexpr int64_t kWaveletsPerWeight = 3;

  /// Tokens by features, split along y and x.
  BufferId activations;
  /// In external memory: the weights of one column after another.
  BufferId packedWeights;
  std::vector<int64_t> weightsByColumn;
  /// Tokens by outputs, split along y and partial along x.
  BufferId partial;

  void lower(Lowering& lowering) const;
  double estimatedCycles(const waferloom::Program& program, const Wafer& wafer) const;
};

}  // namespace waferloom::pe
