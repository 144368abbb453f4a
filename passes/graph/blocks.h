// Builds `graph.blocks` from kernels that work on whole tensors.
#pragma once

#include "passes/graph/dependence.h"

namespace waferloom {

struct BlockPlan {
  BlockPlan(int64_t extent, int64_t size, llvm::DenseMap<mlir::Operation*, int> dims)
      : extent(extent), size(size), dims(std::move(dims)) {}

  /// Of the dimension that is cut, and of each block.
  int64_t extent;
  int64_t size;
  bool areMicroBatches = false;
  Cone kernels;
  /// For each of them that has the dimension: its letter there.
  llvm::DenseMap<mlir::Operation*, int> dims;
  /// Results of those kernels. The op gives the same tensors.
  llvm::SmallVector<mlir::Value> results;
  /// Stand-ins for tensors that the kernels read from outside.
  llvm::DenseMap<mlir::Value, mlir::Value> replacements;
};

/// The kernels are copied, and stay as they are.
graph::BlocksOp createBlocks(mlir::OpBuilder& builder, const BlockPlan& plan);

/// A block of at most `limit` that divides `extent`, if one is not much shorter. Else one that leaves a long rest.
int64_t blockSizeFor(int64_t extent, int64_t limit);

/// The subscripts with which a kernel reads an operand, or writes a result.
Dims subscriptsOf(mlir::OpOperand& operand);
Dims subscriptsOf(mlir::OpResult result);

}  // namespace waferloom
