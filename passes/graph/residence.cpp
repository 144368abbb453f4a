#include "passes/graph/residence.h"

namespace waferloom {

bool isBatch(mlir::BlockArgument argument) {
  auto function = mlir::cast<mlir::func::FuncOp>(argument.getOwner()->getParentOp());
  return function.getArgAttr(argument.getArgNumber(), graph::kBatchAttr) != nullptr;
}

bool readsBatch(mlir::func::FuncOp function) { return llvm::any_of(function.getArguments(), isBatch); }

bool roundsAWeight(mlir::Operation* op) {
  auto map = mlir::dyn_cast_if_present<graph::MapOp>(op);
  if (!map || map.getNumOperands() != 1 || map.getNumResults() != 1) return false;
  const auto weight = mlir::dyn_cast<mlir::BlockArgument>(map.getOperand(0));
  const auto body = map.getBody()->without_terminator();
  return weight && mlir::isa<mlir::func::FuncOp>(op->getParentOp()) && map.getResult(0).getType() == weight.getType() &&
         llvm::hasSingleElement(body) && mlir::isa<graph::RoundOp>(*body.begin()) && !isBatch(weight);
}

void hoistPreparations(mlir::func::FuncOp function) {
  mlir::Operation* firstOther = nullptr;
  for (mlir::Operation& op : llvm::make_early_inc_range(function.getOps())) {
    const bool prepares = roundsAWeight(&op) || mlir::isa<graph::IotaOp>(op);
    if (prepares && firstOther != nullptr) op.moveBefore(firstOther);
    if (!prepares && firstOther == nullptr) firstOther = &op;
  }
}

llvm::SmallVector<mlir::Block*> bodiesOnWafer(mlir::func::FuncOp function) {
  if (!readsBatch(function)) return {};
  for (graph::BlocksOp blocks : function.getOps<graph::BlocksOp>())
    if (blocks.getSamples())
      return llvm::map_to_vector(blocks.getBodies(), [](mlir::Region& body) { return &body.front(); });
  return {&function.front()};
}

Storage storageOf(mlir::Value tensor, mlir::Block& body) {
  mlir::Operation* source = tensor.getDefiningOp();
  if (mlir::isa_and_present<graph::TakeOp>(source)) return storageOf(source->getOperand(0), body);
  if (mlir::isa_and_present<graph::IotaOp>(source)) return Storage::Iota;
  const bool isOutside = source == nullptr || mlir::isa<graph::SpillOp>(source) || roundsAWeight(source) ||
                         body.findAncestorOpInBlock(*source) == nullptr;
  return isOutside ? Storage::External : Storage::Sram;
}

bool hasReaders(mlir::Value tensor) {
  return llvm::any_of(tensor.getUsers(),
                      [](mlir::Operation* user) { return !user->hasTrait<mlir::OpTrait::IsTerminator>(); });
}

BufferType bufferTypeOf(mlir::Value tensor, const std::optional<Layout>& layout) {
  return {.shape = graph::shapeOf(tensor),
          .element = graph::elementTypeOf(tensor),
          .layout = layout,
          .half = graph::halfFormatOf(tensor)};
}

bool fitsWithRoomToSpare(mlir::Block& body, const CompileOptions& options) {
  constexpr double kFullest = 0.7;
  llvm::DenseSet<mlir::Value> live;
  double bytes = 0;
  double peak = 0;
  const auto bytesOf = [](mlir::Value tensor) {
    const BufferType type = bufferTypeOf(tensor);
    return uncheckedElementCount(type.shape) * static_cast<double>(type.elementBytes());
  };
  for (mlir::Operation& op : llvm::reverse(body.without_terminator())) {
    for (const mlir::Value input : op.getOperands())
      if (storageOf(input, body) == Storage::Sram && live.insert(input).second) bytes += bytesOf(input);
    peak = std::max(peak, bytes);
    for (const mlir::Value result : op.getResults())
      if (live.erase(result)) bytes -= bytesOf(result);
  }
  return peak <= kFullest * static_cast<double>(options.peCount() * options.wafer.usableSramBytes());
}

SampleDims::SampleDims(mlir::func::FuncOp function) {
  for (const mlir::BlockArgument argument : function.getArguments())
    if (isBatch(argument) && !graph::shapeOf(argument).empty()) ofTensor_[argument] = {0};
  follow(function.front());
}

Dims SampleDims::ofKernel(mlir::Operation* kernel, const Einsum& einsum) const {
  Dims samples;
  for (const auto [input, subscripts] : llvm::zip(kernel->getOperands(), einsum.inputs))
    for (const int dim : ofTensor(input))
      if (!contains(samples, subscripts[dim])) samples.push_back(subscripts[dim]);
  return samples;
}

void SampleDims::follow(mlir::Block& block) {
  for (mlir::Operation& op : block) {
    if (auto take = mlir::dyn_cast<graph::TakeOp>(op)) {
      Dims dims = take->getParentOfType<graph::BlocksOp>().getSamples() ? Dims{static_cast<int>(take.getDim())}
                                                                        : ofTensor(take.getInput());
      ofTensor_[take] = std::move(dims);
    } else if (auto blocks = mlir::dyn_cast<graph::BlocksOp>(op)) {
      for (mlir::Region& body : blocks.getBodies()) follow(body.front());
      for (const auto [result, yielded] :
           llvm::zip(op.getResults(), op.getRegion(0).front().getTerminator()->getOperands()))
        ofTensor_.try_emplace(result, ofTensor(yielded));
    } else if (auto kernel = mlir::dyn_cast<graph::StructuredOp>(op)) {
      const Einsum einsum = kernel.relation();
      for (const int sample : ofKernel(kernel, einsum))
        for (const auto [result, subscripts] : llvm::zip(op.getResults(), einsum.outputs))
          if (const std::optional<int> dim = positionOf(subscripts, sample)) ofTensor_[result].push_back(*dim);
    }
  }
}

}  // namespace waferloom
