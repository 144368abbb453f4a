#pragma once

#include <mlir/Bytecode/BytecodeOpInterface.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/BuiltinTypes.h>
#include <mlir/IR/Dialect.h>
#include <mlir/IR/OpImplementation.h>
#include <mlir/Interfaces/ControlFlowInterfaces.h>
#include <mlir/Interfaces/InferTypeOpInterface.h>
#include <mlir/Interfaces/SideEffectInterfaces.h>

#include "ir/graph/graph_dialect.h.inc"
#include "ir/program/executable.h"
#include "support/float_format.h"

// The interface comes before the ops that implement it.
#include "ir/graph/graph_interfaces.h.inc"

#define GET_OP_CLASSES
#include "ir/graph/graph_ops.h.inc"

namespace waferloom::graph {

/// Attributes of an entry point's arguments and results.
inline constexpr llvm::StringLiteral kNameAttr = "graph.name";
inline constexpr llvm::StringLiteral kBatchAttr = "graph.batch";
inline constexpr llvm::StringLiteral kAddAttr = "graph.add";
/// Attributes of a product.
inline constexpr llvm::StringLiteral kNonzeroAttr = "graph.nonzero";
inline constexpr llvm::StringLiteral kRoutedAttr = "graph.routed";
/// The value of one of those two, or 1.
double shareOf(mlir::Operation* op, llvm::StringRef attribute);

Shape shapeOf(mlir::Value tensor);
/// An op's operands, then its results; and the shapes of those.
llvm::SmallVector<mlir::Value> tensorsOf(mlir::Operation* op);
std::vector<Shape> shapesOf(mlir::Operation* op);

/// The tensor of which `tensor` is a reshape, transpose or broadcast, or else `tensor` itself.
mlir::Value behindViews(mlir::Value tensor);

mlir::Type toScalarType(mlir::MLIRContext* context, ElementType element);
std::optional<ElementType> toElementType(mlir::Type scalar);
ElementType elementTypeOf(mlir::Value tensor);
/// The 16-bit format to which all of a tensor has been rounded, if there is one.
std::optional<FloatFormat> halfFormatOf(mlir::Value tensor);

/// Checks that a scalar body takes and yields these element types, and holds only `arith`, `math` and rounding.
mlir::LogicalResult verifyScalarBody(mlir::Operation* op, mlir::TypeRange inputs, mlir::TypeRange outputs);
OpCounts countOps(mlir::Block& scalarBody);

/// The work of a kernel op, given its dialect's map and lookup ops. Any other op is a product.
template <typename Map, typename Lookup>
Computation computationOf(mlir::Operation* op, const Einsum& einsum, const std::vector<Shape>& shapes,
                          bool (*isHalf)(mlir::Value)) {
  Computation work{.kind = KernelKind::Product, .einsum = einsum, .extents = einsum.extents(shapes)};
  if (auto lookup = mlir::dyn_cast<Lookup>(op)) {
    work.kind = KernelKind::Lookup;
    work.indexedDim = static_cast<int>(lookup.getDim());
  } else if (auto map = mlir::dyn_cast<Map>(op)) {
    work.kind = KernelKind::Map;
    work.combine = map.getTakesMax() ? Combine::Max : Combine::Sum;
    work.ops = countOps(*map.getBody());
  } else {
    work.isHalf = llvm::all_of(op->getOperands().take_front(2), isHalf);
    work.density = shareOf(op, kNonzeroAttr) * shareOf(op, kRoutedAttr);
  }
  return work;
}

/// Fills a scalar body: takes its arguments and returns what it yields.
using BodyBuilder = llvm::function_ref<llvm::SmallVector<mlir::Value>(mlir::OpBuilder&, mlir::ValueRange)>;
void buildScalarBody(mlir::Region& region, mlir::TypeRange arguments, BodyBuilder build);
MapOp createMap(mlir::OpBuilder& builder, mlir::Location location, const Einsum& einsum, mlir::ValueRange inputs,
                mlir::TypeRange results, Combine combine, BodyBuilder build);

}  // namespace waferloom::graph
