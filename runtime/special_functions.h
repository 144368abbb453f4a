#pragma once

#include <mlir/IR/BuiltinOps.h>

namespace waferloom {

/// Replaces each scalar `math.erf` and `math.tanh` by a formula that is within 2e-7 and vectorises well.
void expandSpecialFunctions(mlir::ModuleOp routine);

}  // namespace waferloom
