// Decides where each kernel runs, under the weight-streaming strategy.
//
// An entry point that reads the batch has one rectangle, which its kernels use one after another. Any other, such as
// the optimizer, stays beside the weights in external memory. So does the rounding of master weights to 16 bits.
//
// Needs:  the ops that wl-fuse leaves.
// Leaves: `grid.placement` on every kernel that runs on the wafer.
#include <mlir/Dialect/Func/IR/FuncOps.h>

#include <bit>

#include "ir/grid/ops.h"
#include "passes/grid/layout_search.h"
#include "passes/passes.h"

namespace waferloom {
namespace {

/// A smaller rectangle is preferred while its step is at most this much slower than the fastest.
constexpr double kTolerableSlowdown = 1.01;

bool isBatch(mlir::BlockArgument argument) {
  auto function = mlir::cast<mlir::func::FuncOp>(argument.getOwner()->getParentOp());
  return function.getArgAttr(argument.getArgNumber(), graph::kBatchAttr) != nullptr;
}

bool roundsAWeight(mlir::Operation* op) {
  auto map = mlir::dyn_cast_if_present<graph::MapOp>(op);
  if (!map || map.getNumOperands() != 1 || map.getNumResults() != 1) return false;
  const auto weight = mlir::dyn_cast<mlir::BlockArgument>(map.getOperand(0));
  const auto body = map.getBody()->without_terminator();
  return weight && !isBatch(weight) && map.getResult(0).getType() == weight.getType() && llvm::hasSingleElement(body) &&
         mlir::isa<graph::RoundOp>(*body.begin());
}

std::vector<graph::StructuredOp> kernelsOnWafer(mlir::func::FuncOp function) {
  std::vector<graph::StructuredOp> kernels;
  llvm::copy_if(function.getOps<graph::StructuredOp>(), std::back_inserter(kernels), std::not_fn(roundsAWeight));
  return kernels;
}

/// Follows the first dimension of the batch through the graph.
class SampleDims {
 public:
  explicit SampleDims(mlir::func::FuncOp function) {
    for (const mlir::BlockArgument argument : function.getArguments())
      if (isBatch(argument) && !graph::shapeOf(argument).empty()) ofTensor_[argument] = {0};
  }

  /// For ops in program order. Returns dimensions of the op's iteration space.
  Dims passThrough(graph::StructuredOp op, const Einsum& einsum) {
    Dims samples;
    for (const auto [input, subscripts] : llvm::zip(op->getOperands(), einsum.inputs))
      for (const int dim : ofTensor_.lookup(input))
        if (!contains(samples, subscripts[dim])) samples.push_back(subscripts[dim]);
    for (const auto [result, subscripts] : llvm::zip(op->getResults(), einsum.outputs))
      for (const int sample : samples)
        if (const std::optional<int> dim = positionOf(subscripts, sample)) ofTensor_[result].push_back(*dim);
    return samples;
  }

 private:
  llvm::DenseMap<mlir::Value, Dims> ofTensor_;
};

Dataflow dataflowOf(mlir::func::FuncOp function) {
  Dataflow dataflow;
  llvm::DenseMap<mlir::Value, int> ids;
  const auto idOf = [&](mlir::Value value) {
    const auto [entry, isNew] = ids.try_emplace(value, dataflow.tensors.size());
    if (isNew) {
      Dataflow::Tensor& tensor = dataflow.tensors.emplace_back();
      tensor.type = {graph::shapeOf(value), graph::elementTypeOf(value)};
      tensor.isSpilled = llvm::any_of(value.getUsers(), llvm::IsaPred<mlir::func::ReturnOp>);
      if (mlir::isa<mlir::BlockArgument>(value) || roundsAWeight(value.getDefiningOp()))
        tensor.storage = Storage::External;
      if (value.getDefiningOp<graph::IotaOp>()) tensor.storage = Storage::Iota;
    }
    return entry->second;
  };
  SampleDims samples(function);
  for (graph::StructuredOp op : kernelsOnWafer(function)) {
    Dataflow::Node& node = dataflow.nodes.emplace_back(op.computation());
    node.sampleDims = samples.passThrough(op, node.work.einsum);
    for (const mlir::Value operand : op->getOperands()) node.operands.push_back(idOf(operand));
    for (const mlir::Value result : op->getResults()) node.operands.push_back(idOf(result));
  }
  return dataflow;
}

/// The next size to try: each side at the power of two below it, since those divide most models evenly.
GridSize shrink(GridSize size) {
  for (int64_t& side : size) side = std::max<int64_t>(1, static_cast<int64_t>(std::bit_floor<uint64_t>(side - 1)));
  return size;
}

LayoutChoice searchRectangles(const Dataflow& dataflow, const CompileOptions& options) {
  GridSize size = options.grid.value_or(options.wafer.size);
  LayoutChoice chosen = searchLayouts(dataflow, {.size = size}, options);
  if (options.grid || options.sramPressure > 0) return chosen;
  const double overheadCycles = options.wafer.stepOverheadSeconds * options.wafer.clockHz;
  for (double lowest = chosen.cost; size != shrink(size);) {
    size = shrink(size);
    LayoutChoice smaller = searchLayouts(dataflow, {.size = size}, options);
    lowest = std::min(lowest, smaller.cost);
    if (smaller.cost + overheadCycles > (lowest + overheadCycles) * kTolerableSlowdown) break;
    chosen = std::move(smaller);
  }
  return chosen;
}

}  // namespace

void chooseLayouts(mlir::ModuleOp module, const CompileOptions& options) {
  requireGridOnWafer(options);
  for (mlir::func::FuncOp function : module.getOps<mlir::func::FuncOp>()) {
    if (llvm::none_of(function.getArguments(), isBatch)) continue;
    // All at the start, so that no stream has to wait for one later.
    for (mlir::Operation& op : llvm::make_early_inc_range(function.getOps()))
      if (roundsAWeight(&op)) op.moveBefore(&function.front(), function.front().begin());
    const LayoutChoice choice = searchRectangles(dataflowOf(function), options);
    for (const auto [op, placement] : llvm::zip(kernelsOnWafer(function), choice.placements))
      op->setAttr(grid::kPlacementAttr, grid::LayoutAttr::get(module.getContext(), placement));
  }
}

}  // namespace waferloom
