// The layouts that follow from the kernels' placements: what each reads, what it leaves, and how that then lies in
// SRAM.
#pragma once

#include "ir/graph/ops.h"

namespace waferloom {

std::optional<Layout> placementOf(mlir::Operation* op);

/// Of a tensor in SRAM, from when it is complete until its last use.
Layout restingLayoutOf(mlir::Value tensor);

/// Whether a result of `graph.blocks` goes to external memory block by block, and so never lies whole in SRAM.
bool leavesBlockwise(mlir::OpResult result);

/// Whether a result on the wafer has to be completed and kept there. Any other only leaves for external memory.
bool rests(mlir::OpResult result);

}  // namespace waferloom
