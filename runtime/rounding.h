#pragma once

#include <mlir/IR/BuiltinOps.h>

namespace waferloom {

/// Replaces each scalar `graph.round`, which is one instruction on the wafer, by arithmetic that the host vectorises.
void expandRounding(mlir::ModuleOp routine);

}  // namespace waferloom
