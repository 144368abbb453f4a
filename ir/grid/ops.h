#pragma once

#include <mlir/IR/SymbolTable.h>

#include "ir/graph/ops.h"
#include "ir/grid/grid_dialect.h.inc"

#define GET_ATTRDEF_CLASSES
#include "ir/grid/grid_attributes.h.inc"
#define GET_TYPEDEF_CLASSES
#include "ir/grid/grid_types.h.inc"
#define GET_OP_CLASSES
#include "ir/grid/grid_ops.h.inc"

namespace waferloom::grid {

/// On a graph op: the layout of its iteration space, once that has been chosen.
inline constexpr llvm::StringLiteral kPlacementAttr = "grid.placement";
/// On such an op, and on its kernel: `Kernel::whyPlaced`.
inline constexpr llvm::StringLiteral kWhyAttr = "grid.why";
/// On a graph op of a pipeline: the number of its stage, and the lag and the turn of its `Phase`.
inline constexpr llvm::StringLiteral kStageAttr = "grid.stage";
inline constexpr llvm::StringLiteral kPhaseAttr = "grid.phase";

/// Of a graph op. Absent unless wl-cut-stages has given it one.
std::optional<Phase> phaseOf(mlir::Operation* kernel);

/// The type that the op which declares a buffer gives it.
BufferType typeOf(mlir::Value buffer);
/// The buffer that holds the elements: `buffer` itself, unless it is a part.
mlir::Value wholeOf(mlir::Value buffer);

/// Absent if `op` is no movement.
std::optional<MovementKind> movementKindOf(mlir::Operation* op);
bool isKernel(mlir::Operation* op);
/// `op` may be null.
bool declaresBuffer(mlir::Operation* op);

/// On these buffers, not the kernel's own. A map's body is left for the caller to fill.
mlir::Operation* createKernel(mlir::OpBuilder& builder, mlir::Location location, const Kernel& kernel,
                              mlir::ValueRange inputs, mlir::ValueRange outputs);

struct MovementOptions {
  bool async = false;
  bool add = false;
  bool background = false;
  double density = 1;
};
mlir::Operation* createMovement(mlir::OpBuilder& builder, mlir::Location location, MovementKind kind,
                                mlir::Value source, mlir::Value destination, const MovementOptions& options = {});

}  // namespace waferloom::grid
