// A fused map has several results, and each needs only some of its inputs. These follow and copy kernels by result.
#pragma once

#include <llvm/ADT/MapVector.h>

#include "ir/graph/ops.h"

namespace waferloom {

using ResultNumbers = llvm::SmallVector<unsigned>;

/// The operands of a kernel from which one of its results is computed.
llvm::SmallVector<mlir::OpOperand*> inputsOf(mlir::OpResult result);

/// Kernels in program order, each with those of its results that are wanted.
using Cone = std::vector<std::pair<mlir::Operation*, ResultNumbers>>;
/// What computes `results`, back as far as `isComputed` holds. That must hold only for results of kernels in one block.
Cone coneOf(llvm::ArrayRef<mlir::Value> results, llvm::function_ref<bool(mlir::Value)> isComputed);

/// Copies a kernel for the sake of `wanted`. Returns a value for each of the original's results, or null.
llvm::SmallVector<mlir::Value> cloneFor(mlir::OpBuilder& builder, mlir::Operation* kernel, const ResultNumbers& wanted,
                                        llvm::function_ref<mlir::Value(mlir::OpOperand&)> inputFor,
                                        llvm::function_ref<mlir::Type(mlir::OpResult)> typeFor);

/// Erases the ops that nothing uses, and takes from maps and blocks the results that nothing uses.
void pruneUnused(mlir::Block& block);

}  // namespace waferloom
