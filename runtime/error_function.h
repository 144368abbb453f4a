#pragma once

#include <mlir/IR/BuiltinOps.h>

namespace waferloom {

/// Replaces each scalar `math.erf` by one formula for all numbers, which is within 2e-7. MLIR's own chooses among
/// three, and with vectors the choosing takes most of its time.
void expandErrorFunction(mlir::ModuleOp routine);

}  // namespace waferloom
