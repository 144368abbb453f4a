#include "passes/graph/sample_flow.h"

#include <fmt/format.h>
#include <llvm/ADT/IntEqClasses.h>

#include "ir/graph/location.h"
#include "passes/graph/blocks.h"
#include "passes/graph/residence.h"

namespace waferloom {

SampleFlow::SampleFlow(mlir::func::FuncOp function, std::optional<int64_t> batchSize) {
  const auto hasSamples = [](mlir::BlockArgument argument) {
    return isBatch(argument) && !graph::shapeOf(argument).empty();
  };
  if (const auto* first = llvm::find_if(function.getArguments(), hasSamples); first != function.getArguments().end())
    batchSize_ = graph::shapeOf(*first).front();
  batchSize_ = batchSize.value_or(batchSize_);
  if (batchSize_ == 1) return;

  findDims(function);
  if (dims_.empty())
    obstacle_ = fmt::format("the model reshapes its batch of {}, or has no input with that many samples", batchSize_);
  for (const graph::StructuredOp kernel : function.getOps<graph::StructuredOp>())
    for (const mlir::OpResult result : kernel->getResults()) classify(result);
}

void SampleFlow::blame(mlir::Operation* op, std::string_view reason) {
  const Origin origin = graph::originOf(op->getLoc());
  if (obstacle_.empty())
    obstacle_ = fmt::format("{}{} {}", origin.op.empty() ? "a kernel" : origin.op, inModule(origin), reason);
}

/// Tensors that do not come from the batch, such as dropout masks, have samples too. So dimensions are joined both
/// ways.
void SampleFlow::findDims(mlir::func::FuncOp function) {
  constexpr unsigned kSamples = 0;
  unsigned count = 1;
  llvm::IntEqClasses classes(count);
  const auto number = [&](size_t rank) {
    classes.grow(count + rank);
    return std::exchange(count, count + rank);
  };
  llvm::DenseMap<mlir::Value, unsigned> firstOfTensor;
  const auto dimOf = [&](mlir::Value tensor, size_t dim) {
    const auto [entry, isNew] = firstOfTensor.try_emplace(tensor);
    if (isNew) entry->second = number(graph::shapeOf(tensor).size());
    return entry->second + dim;
  };
  for (const mlir::BlockArgument argument : function.getArguments())
    if (const Shape shape = graph::shapeOf(argument);
        isBatch(argument) && !shape.empty() && shape.front() == batchSize_)
      classes.join(kSamples, dimOf(argument, 0));

  std::vector<std::tuple<mlir::Operation*, unsigned, int>> kernels;
  for (graph::StructuredOp kernel : function.getOps<graph::StructuredOp>()) {
    const Einsum einsum = kernel.relation();
    const unsigned first = number(einsum.rank());
    kernels.emplace_back(kernel, first, einsum.rank());
    for (const auto [tensor, subscripts] : llvm::zip(graph::tensorsOf(kernel), einsum.subscripts()))
      for (const auto [dim, letter] : llvm::enumerate(subscripts)) classes.join(first + letter, dimOf(tensor, dim));
  }
  for (const auto& [kernel, first, rank] : kernels)
    for (int letter = 0; letter < rank; ++letter) {
      if (classes.findLeader(first + letter) != kSamples) continue;
      auto lookup = mlir::dyn_cast<graph::LookupOp>(kernel);
      if (!dims_.try_emplace(kernel, letter).second || (lookup && std::cmp_equal(lookup.getDim(), letter)))
        blame(kernel, "relates each sample to the others");
    }
}

void SampleFlow::classify(mlir::OpResult result) {
  mlir::Operation* kernel = result.getOwner();
  const auto dim = dims_.find(kernel);
  const bool runsOverSamples = dim != dims_.end();
  bool isActivation = false;
  mlir::Operation* summedBy = nullptr;
  for (mlir::OpOperand* input : inputsOf(result)) {
    const mlir::Value tensor = input->get();
    if (mlir::Operation* sum = ofWholeBatch_.lookup(tensor)) {
      summedBy = sum;
      if (runsOverSamples) denominators_.insert(tensor);
      if (runsOverSamples && activations_.contains(tensor)) blame(sum, "mixes the samples");
    }
    // Scalars, such as the scale of the loss, do not count as weights.
    const auto argument = mlir::dyn_cast<mlir::BlockArgument>(tensor);
    const bool isWeight =
        argument ? !isBatch(argument) && !graph::shapeOf(tensor).empty() : roundsAWeight(tensor.getDefiningOp());
    isActivation |= isWeight || activations_.contains(tensor);
  }
  if (isActivation) activations_.insert(result);
  if (runsOverSamples) summedBy = contains(subscriptsOf(result), dim->second) ? nullptr : kernel;
  if (summedBy != nullptr) ofWholeBatch_[result] = summedBy;
}

}  // namespace waferloom
