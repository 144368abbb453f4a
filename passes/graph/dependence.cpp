#include "passes/graph/dependence.h"

#include <llvm/ADT/SmallBitVector.h>
#include <mlir/IR/IRMapping.h>

namespace waferloom {
namespace {

/// What a map needs of itself for some of its results.
struct MapNeeds {
  llvm::SmallPtrSet<mlir::Operation*, 32> scalarOps;
  llvm::SmallBitVector inputs;
  llvm::SmallBitVector results;

  MapNeeds(graph::MapOp map, const ResultNumbers& wanted) : inputs(map.getNumOperands()), results(map.getNumResults()) {
    for (const unsigned result : wanted) addResult(map, result);
    if (results.all()) return;

    // A sum still runs over a dimension that none of its terms varies along, so some operand must keep that.
    const Einsum einsum = graph::StructuredOp(map).relation();
    Dims lost = allDims(einsum.rank());
    for (const unsigned result : results.set_bits()) lost = without(lost, einsum.outputs[result]);
    for (const unsigned input : inputs.set_bits()) lost = without(lost, einsum.inputs[input]);
    for (const auto [input, subscripts] : llvm::enumerate(einsum.inputs)) {
      const Dims stillLost = without(lost, subscripts);
      if (std::exchange(lost, stillLost) != stillLost) inputs.set(input);
    }
    for (unsigned result = 0; !lost.empty() && result < map.getNumResults(); ++result) addResult(map, result);
  }

  void addResult(graph::MapOp map, unsigned result) {
    results.set(result);
    addScalar(map.getBody()->getTerminator()->getOperand(result));
  }

  void addScalar(mlir::Value scalar) {
    if (const auto argument = mlir::dyn_cast<mlir::BlockArgument>(scalar)) {
      inputs.set(argument.getArgNumber());
    } else if (scalarOps.insert(scalar.getDefiningOp()).second) {
      for (const mlir::Value operand : scalar.getDefiningOp()->getOperands()) addScalar(operand);
    }
  }
};

/// Takes the bodies from `blocks`. Returns a value for each of its results, or null.
llvm::SmallVector<mlir::Value> rebuildFor(mlir::OpBuilder& builder, graph::BlocksOp blocks,
                                          const ResultNumbers& wanted) {
  const auto pick = [&](const auto& all) {
    return llvm::map_to_vector(wanted, [&](unsigned number) { return all[number]; });
  };
  auto fewer = graph::BlocksOp::create(builder, blocks.getLoc(), pick(blocks.getResultTypes()), blocks.getCount(),
                                       blocks.getSize(), builder.getArrayAttr(pick(blocks.getMerges().getValue())),
                                       blocks.getSamples(), blocks.getNumRegions());
  for (auto [from, to] : llvm::zip(blocks.getBodies(), fewer.getBodies())) {
    to.takeBody(from);
    mlir::Operation* yield = to.front().getTerminator();
    yield->setOperands(pick(yield->getOperands()));
    pruneUnused(to.front());
  }
  llvm::SmallVector<mlir::Value> results(blocks.getNumResults());
  for (const auto [number, result] : llvm::zip(wanted, fewer.getResults())) results[number] = result;
  return results;
}

}  // namespace

llvm::SmallVector<mlir::OpOperand*> inputsOf(mlir::OpResult result) {
  auto inputs = llvm::to_vector(llvm::make_pointer_range(result.getOwner()->getOpOperands()));
  if (auto map = mlir::dyn_cast<graph::MapOp>(result.getOwner()); map && map.getNumResults() > 1) {
    const MapNeeds needs(map, {result.getResultNumber()});
    llvm::erase_if(inputs, [&](mlir::OpOperand* input) { return !needs.inputs.test(input->getOperandNumber()); });
  }
  return inputs;
}

Cone coneOf(llvm::ArrayRef<mlir::Value> results, llvm::function_ref<bool(mlir::Value)> isComputed) {
  llvm::MapVector<mlir::Operation*, ResultNumbers> wanted;
  for (std::vector<mlir::Value> open = results; !open.empty();) {
    const auto result = mlir::cast<mlir::OpResult>(open.back());
    open.pop_back();
    ResultNumbers& numbers = wanted[result.getOwner()];
    if (llvm::is_contained(numbers, result.getResultNumber())) continue;
    numbers.push_back(result.getResultNumber());
    for (const mlir::OpOperand* input : inputsOf(result))
      if (isComputed(input->get())) open.push_back(input->get());
  }
  Cone cone(wanted.begin(), wanted.end());
  std::ranges::sort(cone,
                    [](const auto& first, const auto& second) { return first.first->isBeforeInBlock(second.first); });
  return cone;
}

llvm::SmallVector<mlir::Value> cloneFor(mlir::OpBuilder& builder, mlir::Operation* kernel, const ResultNumbers& wanted,
                                        llvm::function_ref<mlir::Value(mlir::OpOperand&)> inputFor,
                                        llvm::function_ref<mlir::Type(mlir::OpResult)> typeFor) {
  auto map = mlir::dyn_cast<graph::MapOp>(kernel);
  if (!map || wanted.size() == kernel->getNumResults()) {
    const auto inputs = llvm::map_to_vector(kernel->getOpOperands(), inputFor);
    mlir::Operation* copy = builder.clone(*kernel);
    copy->setOperands(inputs);
    for (mlir::OpResult result : copy->getResults())
      result.setType(typeFor(kernel->getResult(result.getResultNumber())));
    return copy->getResults();
  }

  const MapNeeds needs(map, wanted);
  const Einsum whole = graph::StructuredOp(map).relation();
  Einsum einsum;
  llvm::SmallVector<mlir::Value> inputs;
  llvm::SmallVector<mlir::Type> types;
  for (const unsigned input : needs.inputs.set_bits()) {
    einsum.inputs.push_back(whole.inputs[input]);
    inputs.push_back(inputFor(map->getOpOperand(input)));
  }
  for (const unsigned result : needs.results.set_bits()) {
    einsum.outputs.push_back(whole.outputs[result]);
    types.push_back(typeFor(map->getResult(result)));
  }
  const auto buildBody = [&](mlir::OpBuilder& body, mlir::ValueRange arguments) {
    mlir::IRMapping scalars;
    for (const auto [input, argument] : llvm::zip(needs.inputs.set_bits(), arguments))
      scalars.map(map.getBody()->getArgument(input), argument);
    for (mlir::Operation& op : map.getBody()->without_terminator())
      if (needs.scalarOps.contains(&op)) body.clone(op, scalars);
    llvm::SmallVector<mlir::Value> yielded;
    for (const unsigned result : needs.results.set_bits())
      yielded.push_back(scalars.lookup(map.getBody()->getTerminator()->getOperand(result)));
    return yielded;
  };
  graph::MapOp copy = graph::createMap(builder, map.getLoc(), einsum, inputs, types,
                                       map.getTakesMax() ? Combine::Max : Combine::Sum, buildBody);
  copy->setDiscardableAttrs(map->getDiscardableAttrDictionary());
  llvm::SmallVector<mlir::Value> results(map.getNumResults());
  for (const auto [number, result] : llvm::zip(needs.results.set_bits(), copy.getResults())) results[number] = result;
  return results;
}

void pruneUnused(mlir::Block& block) {
  for (mlir::Operation* op : llvm::to_vector(llvm::make_pointer_range(llvm::reverse(block.without_terminator())))) {
    ResultNumbers used;
    for (const mlir::OpResult result : op->getResults())
      if (!result.use_empty()) used.push_back(result.getResultNumber());
    if (!used.empty()) {
      if (used.size() == op->getNumResults()) continue;
      mlir::OpBuilder builder(op);
      auto blocks = mlir::dyn_cast<graph::BlocksOp>(op);
      const auto results = blocks ? rebuildFor(builder, blocks, used)
                                  : cloneFor(
                                        builder, op, used, [](mlir::OpOperand& input) { return input.get(); },
                                        [](mlir::OpResult result) { return result.getType(); });
      for (const unsigned number : used) op->getResult(number).replaceAllUsesWith(results[number]);
    }
    op->erase();
  }
}

}  // namespace waferloom
