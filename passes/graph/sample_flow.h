#pragma once

#include <llvm/ADT/SetVector.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "ir/graph/ops.h"

namespace waferloom {

/// How the tensors of an entry point depend on the samples of its batch, and so whether the batch can be split.
///
/// A sum over the samples may feed back into the work on each sample only if it is known from the batch alone, like
/// the count of tokens that a loss is divided by. Any other, like the mean of a batch norm, mixes the samples.
class SampleFlow {
 public:
  /// By default the batch size is the first extent of the batch.
  SampleFlow(mlir::func::FuncOp function, std::optional<int64_t> batchSize);

  int64_t batchSize() const { return batchSize_; }
  /// Why the batch cannot be split, as in "aten::mean in module 'norm' mixes the samples". Empty if it can.
  const std::string& obstacle() const { return obstacle_; }

  /// For each kernel that runs over the samples: that dimension's letter.
  const llvm::DenseMap<mlir::Operation*, int>& dims() const { return dims_; }
  /// Whether a tensor is a sum over all samples, or is computed from one but for no sample in particular.
  bool isOfWholeBatch(mlir::Value tensor) const { return ofWholeBatch_.contains(tensor); }
  /// Those of them that the work on each sample needs.
  llvm::ArrayRef<mlir::Value> denominators() const { return denominators_.getArrayRef(); }

 private:
  void findDims(mlir::func::FuncOp function);
  void classify(mlir::OpResult result);
  void blame(mlir::Operation* op, std::string_view reason);

  int64_t batchSize_ = 1;
  std::string obstacle_;
  llvm::DenseMap<mlir::Operation*, int> dims_;
  /// With the kernel whose sum it stems from.
  llvm::DenseMap<mlir::Value, mlir::Operation*> ofWholeBatch_;
  /// Tensors for which some sample has met a weight.
  llvm::DenseSet<mlir::Value> activations_;
  llvm::SetVector<mlir::Value> denominators_;
};

}  // namespace waferloom
