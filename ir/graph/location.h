// Ops carry their origin as a location: loc("aten::addmm"("layers.0.ffn"("model.py":12:0))). Fused ops carry several.
// One of the backward pass is called from there: loc(callsite("aten::mm"(...) at "backward")).
#pragma once

#include <mlir/IR/Location.h>

#include "ir/program/executable.h"

namespace waferloom::graph {

mlir::Location toLocation(mlir::MLIRContext* context, const Origin& origin);

/// For a fused location: the last module and line, and the distinct ops joined by " + ". It is backward if any is.
Origin originOf(mlir::Location location);

}  // namespace waferloom::graph
