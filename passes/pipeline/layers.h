// The kernels of one micro-batch as a line of layers, which can be cut into stages.
#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "ir/graph/ops.h"
#include "passes/options.h"

namespace waferloom {

/// Forward kernels have their places in the order in which they run. A backward kernel takes the place of the forward
/// one whose tensors it needs, so that saved activations, weights and their gradients stay in one stage.
class LayerLine {
 public:
  struct Member {
    mlir::Operation* kernel = nullptr;
    int place = 0;
    bool isBackward = false;
  };

  /// Of the function's micro-batches, or of its whole batch if that is not split.
  LayerLine(mlir::func::FuncOp function, const CompileOptions& options);

  /// In the order in which they run.
  const std::vector<Member>& members() const { return members_; }
  /// Each stage has a product or an embedding, and a PE.
  int64_t mostStages() const { return std::min(std::ssize(cuts_) + 1, peCount_); }
  /// The places at which the stages after the first begin: where little crosses, and so that none is far the largest.
  std::vector<int> cutInto(int64_t stages) const;

  /// If one PE ran it all, without any set-up.
  double leastCycles() const { return cyclesBefore_.back(); }
  /// What the backward pass reads of the forward one.
  double savedBytes() const { return savedBytes_; }

 private:
  struct Cut {
    int place;
    double crossingBytes;
  };

  void placeBackward(mlir::Block& body);
  void weigh(const Wafer& wafer);
  void findCuts(mlir::Block& body);

  std::vector<Member> members_;
  llvm::DenseMap<mlir::Operation*, size_t> memberOf_;
  int placeCount_ = 0;
  int64_t peCount_;
  /// For each place, and for the end.
  std::vector<double> cyclesBefore_;
  std::vector<int64_t> kernelsBefore_;
  double savedBytes_ = 0;
  /// The narrowest between each two layers.
  std::vector<Cut> cuts_;
};

}  // namespace waferloom
