#include "passes/graph/blocks.h"

#include "support/arithmetic.h"

namespace waferloom {
namespace {

std::optional<int> cutPosition(const BlockPlan& plan, mlir::Operation* kernel, const Dims& subscripts) {
  const auto dim = plan.dims.find(kernel);
  return dim != plan.dims.end() ? positionOf(subscripts, dim->second) : std::nullopt;
}

llvm::StringRef mergeOf(const BlockPlan& plan, mlir::OpResult result) {
  if (cutPosition(plan, result.getOwner(), subscriptsOf(result))) return "join";
  auto map = mlir::dyn_cast<graph::MapOp>(result.getOwner());
  return map && map.getTakesMax() ? "max" : "sum";
}

void fillBlock(mlir::Region& body, const BlockPlan& plan, int64_t size) {
  mlir::OpBuilder builder(body.getContext());
  builder.createBlock(&body);
  const auto cut = [&](mlir::Value whole, std::optional<int> dim) -> mlir::Type {
    Shape shape = graph::shapeOf(whole);
    if (dim) shape[*dim] = size;
    return mlir::cast<mlir::RankedTensorType>(whole.getType()).clone(shape);
  };
  llvm::DenseMap<mlir::Value, mlir::Value> computed;
  llvm::DenseMap<std::pair<mlir::Value, int>, mlir::Value> taken;
  const auto inputFor = [&](mlir::OpOperand& input) -> mlir::Value {
    if (const mlir::Value block = computed.lookup(input.get())) return block;
    const mlir::Value whole = plan.replacements.lookup_or(input.get(), input.get());
    const std::optional<int> dim = cutPosition(plan, input.getOwner(), subscriptsOf(input));
    if (!dim) return whole;
    mlir::Value& block = taken[{whole, *dim}];
    if (!block) {
      auto atStart = mlir::OpBuilder::atBlockBegin(&body.front());
      block = graph::TakeOp::create(atStart, whole.getLoc(), cut(whole, dim), whole, *dim);
    }
    return block;
  };
  const auto typeFor = [&](mlir::OpResult result) {
    return cut(result, cutPosition(plan, result.getOwner(), subscriptsOf(result)));
  };
  for (const auto& [kernel, wanted] : plan.kernels) {
    const llvm::SmallVector<mlir::Value> blocks = cloneFor(builder, kernel, wanted, inputFor, typeFor);
    for (const unsigned number : wanted) computed[kernel->getResult(number)] = blocks[number];
  }
  graph::YieldOp::create(builder, body.getLoc(),
                         llvm::map_to_vector(plan.results, [&](mlir::Value result) { return computed.at(result); }));
}

}  // namespace

Dims subscriptsOf(mlir::OpOperand& operand) {
  return mlir::cast<graph::StructuredOp>(operand.getOwner()).relation().inputs[operand.getOperandNumber()];
}

Dims subscriptsOf(mlir::OpResult result) {
  return mlir::cast<graph::StructuredOp>(result.getOwner()).relation().outputs[result.getResultNumber()];
}

graph::BlocksOp createBlocks(mlir::OpBuilder& builder, const BlockPlan& plan) {
  const int64_t rest = plan.extent % plan.size;
  const auto merges = llvm::map_to_vector(
      plan.results, [&](mlir::Value result) { return mergeOf(plan, mlir::cast<mlir::OpResult>(result)); });
  auto blocks = graph::BlocksOp::create(builder, plan.results.front().getLoc(),
                                        mlir::ValueRange(plan.results).getTypes(), plan.extent / plan.size, plan.size,
                                        builder.getStrArrayAttr(merges), plan.areMicroBatches, rest > 0 ? 2 : 1);
  for (mlir::Region& body : blocks.getBodies()) fillBlock(body, plan, body.getRegionNumber() == 0 ? plan.size : rest);
  return blocks;
}

int64_t blockSizeFor(int64_t extent, int64_t limit) {
  limit = std::clamp<int64_t>(limit, 1, extent);
  for (int64_t size = limit; 2 * size > limit; --size)
    if (extent % size == 0) return size;
  return ceilDiv(extent, ceilDiv(extent, limit));
}

}  // namespace waferloom
