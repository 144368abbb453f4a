#pragma once

#include <mlir/Bytecode/BytecodeOpInterface.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/BuiltinTypes.h>
#include <mlir/IR/Dialect.h>
#include <mlir/IR/OpImplementation.h>
#include <mlir/Interfaces/ControlFlowInterfaces.h>
#include <mlir/Interfaces/SideEffectInterfaces.h>

#include "ir/graph/graph_dialect.h.inc"
#include "ir/program/executable.h"

// The interface comes before the ops that implement it.
#include "ir/graph/graph_interfaces.h.inc"

#define GET_OP_CLASSES
#include "ir/graph/graph_ops.h.inc"

namespace waferloom::graph {

/// Attributes of an entry point's arguments and results.
inline constexpr llvm::StringLiteral kNameAttr = "graph.name";
inline constexpr llvm::StringLiteral kBatchAttr = "graph.batch";
inline constexpr llvm::StringLiteral kAddAttr = "graph.add";

Shape shapeOf(mlir::Value tensor);
/// The shapes of an op's operands, then of its results.
std::vector<Shape> shapesOf(mlir::Operation* op);

mlir::Type toScalarType(mlir::MLIRContext* context, ElementType element);
std::optional<ElementType> toElementType(mlir::Type scalar);
ElementType elementTypeOf(mlir::Value tensor);

/// Checks that a scalar body takes and yields these element types, and holds only `arith` and `math`.
mlir::LogicalResult verifyScalarBody(mlir::Operation* op, mlir::TypeRange inputs, mlir::TypeRange outputs);
OpCounts countOps(mlir::Block& scalarBody);

/// Fills a scalar body: takes its arguments and returns what it yields.
using BodyBuilder = llvm::function_ref<llvm::SmallVector<mlir::Value>(mlir::OpBuilder&, mlir::ValueRange)>;
void buildScalarBody(mlir::Region& region, mlir::TypeRange arguments, BodyBuilder build);
MapOp createMap(mlir::OpBuilder& builder, mlir::Location location, const Einsum& einsum, mlir::ValueRange inputs,
                mlir::TypeRange results, Combine combine, BodyBuilder build);

}  // namespace waferloom::graph
