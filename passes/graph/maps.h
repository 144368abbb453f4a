// What the graph passes share for building and tidying maps.
#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "ir/graph/expr.h"
#include "ir/graph/ops.h"

namespace waferloom {

/// A map whose body yields its argument: by its einsum a transpose, a broadcast or a reduction.
mlir::Value createCopy(graph::Builder& builder, mlir::Value input, const Einsum& einsum, mlir::Type result,
                       Combine combine);
mlir::Value createCopy(graph::Builder& builder, mlir::Value input);

/// The last part of wl-decompose, for a later pass that has added arithmetic, broadcasts or iotas.
void turnIntoMaps(mlir::func::FuncOp function);

void eraseUnused(mlir::func::FuncOp function);

/// Throws the error for an op that is valid but cannot go on the wafer, naming it and its module.
[[noreturn]] void refuse(mlir::Operation* op, std::string_view reason);

}  // namespace waferloom
