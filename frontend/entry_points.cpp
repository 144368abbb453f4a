#include "frontend/entry_points.h"

#include <fmt/format.h>
#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/SetVector.h>
#include <mlir/IR/IRMapping.h>

#include "ir/graph/ops.h"

namespace waferloom::csx {
namespace {

using mlir::func::FuncOp;
using Values = llvm::DenseSet<mlir::Value>;

/// A tensor that passes between an entry point and external memory.
struct Port {
  mlir::Value value;
  std::string name;
  /// `graph.batch` for an argument, `graph.add` for a result.
  bool hasFlag = false;
};
using Ports = std::vector<Port>;

Values dependents(FuncOp function, Values values) {
  for (mlir::Operation& op : function.getOps())
    if (llvm::any_of(op.getOperands(), [&](mlir::Value operand) { return values.contains(operand); }))
      values.insert_range(op.getResults());
  return values;
}

/// The results, and all that they are made of, as far back as the `given` values.
llvm::SetVector<mlir::Value> ingredients(const Ports& results, const Values& given) {
  llvm::SetVector<mlir::Value> reached;
  for (const Port& result : results) reached.insert(result.value);
  for (size_t next = 0; next < reached.size(); ++next)
    if (mlir::Operation* op = reached[next].getDefiningOp(); op != nullptr && !given.contains(reached[next]))
      reached.insert_range(op->getOperands());
  return reached;
}

/// Adds the part of `whole` between these ports, unless it has no results.
void addEntryPoint(mlir::ModuleOp module, llvm::StringRef name, FuncOp whole, Ports arguments, const Ports& results) {
  if (results.empty()) return;
  Values given;
  for (const Port& argument : arguments) given.insert(argument.value);
  const llvm::SetVector<mlir::Value> needed = ingredients(results, given);
  std::erase_if(arguments, [&](const Port& argument) { return !needed.contains(argument.value); });

  mlir::OpBuilder builder = mlir::OpBuilder::atBlockEnd(module.getBody());
  const auto typesOf = [](const Ports& ports) {
    return llvm::map_to_vector(ports, [](const Port& port) { return port.value.getType(); });
  };
  const auto attributesOf = [&](const Ports& ports, llvm::StringRef flag) {
    return llvm::map_to_vector(ports, [&](const Port& port) {
      mlir::NamedAttrList attributes;
      attributes.set(graph::kNameAttr, builder.getStringAttr(port.name));
      if (port.hasFlag) attributes.set(flag, builder.getUnitAttr());
      return attributes.getDictionary(builder.getContext());
    });
  };
  FuncOp part =
      FuncOp::create(builder, whole.getLoc(), name, builder.getFunctionType(typesOf(arguments), typesOf(results)));
  part.setAllArgAttrs(attributesOf(arguments, graph::kBatchAttr));
  part.setAllResultAttrs(attributesOf(results, graph::kAddAttr));
  builder.setInsertionPointToStart(part.addEntryBlock());
  mlir::IRMapping copies;
  for (const auto [port, argument] : llvm::zip(arguments, part.getArguments())) copies.map(port.value, argument);
  for (mlir::Operation& op : whole.front().without_terminator())
    if (needed.contains(op.getResult(0)) && !given.contains(op.getResult(0))) builder.clone(op, copies);
  mlir::func::ReturnOp::create(builder, whole.getLoc(), llvm::map_to_vector(results, [&](const Port& port) {
                                 return copies.lookup(port.value);
                               }));
}

Ports portsOf(mlir::ValueRange values, mlir::ArrayAttr attributes, llvm::StringRef flag) {
  Ports ports;
  for (const std::string& name : boundaryNames(attributes))
    ports.push_back(
        {values[ports.size()], name, mlir::cast<mlir::DictionaryAttr>(attributes[ports.size()]).contains(flag)});
  return ports;
}

/// All that comes from the batch, but for what is made of gradients once the last backward pass is over.
Values computedOnWafer(FuncOp whole, const Ports& arguments, const Values& ofGradients,
                       const llvm::DenseSet<mlir::Operation*>& backwardOps) {
  Values batch;
  for (const Port& argument : arguments)
    if (argument.hasFlag) batch.insert(argument.value);
  Values onWafer = dependents(whole, batch);
  for (const mlir::Value argument : batch) onWafer.erase(argument);
  for (mlir::Operation& op : llvm::reverse(whole.front().without_terminator())) {
    if (backwardOps.contains(&op)) break;
    if (ofGradients.contains(op.getResult(0))) onWafer.erase(op.getResult(0));
  }
  return onWafer;
}

}  // namespace

std::vector<std::string> boundaryNames(mlir::ArrayAttr attributes, llvm::StringRef flag) {
  std::vector<std::string> names;
  if (!attributes) return names;
  for (const mlir::DictionaryAttr port : attributes.getAsRange<mlir::DictionaryAttr>())
    if (flag.empty() || port.contains(flag)) names.push_back(port.getAs<mlir::StringAttr>(graph::kNameAttr).str());
  return names;
}

mlir::OwningOpRef<mlir::ModuleOp> splitAtGradients(FuncOp whole, const llvm::DenseSet<mlir::Operation*>& backwardOps) {
  mlir::OwningOpRef<mlir::ModuleOp> module = mlir::ModuleOp::create(whole.getLoc());
  const Ports arguments = portsOf(whole.getArguments(), whole.getArgAttrsAttr(), graph::kBatchAttr);
  const Ports results = portsOf(whole.front().getTerminator()->getOperands(), whole.getResAttrsAttr(), graph::kAddAttr);
  if (backwardOps.empty()) {
    addEntryPoint(*module, "eval", whole, arguments, results);
    return module;
  }
  Values gradients;
  for (mlir::Operation* op : backwardOps) gradients.insert_range(op->getResults());
  const Values ofGradients = dependents(whole, gradients);
  const Values onWafer = computedOnWafer(whole, arguments, ofGradients, backwardOps);
  // Added to zeros, so that a gradient leaves the wafer term by term, as it does under the trainer.
  const auto leaving = [&](mlir::Value value, const std::string& name) {
    return Port{value, name, ofGradients.contains(value) && graph::elementTypeOf(value) == ElementType::Float32};
  };

  Ports accumulated;
  Ports updated;
  llvm::MapVector<mlir::Value, std::string> passed;
  for (const Port& result : results) {
    // The update may still need the value from before.
    const bool replacesArgument = std::ranges::count(arguments, result.name, &Port::name) > 0;
    if (replacesArgument || !onWafer.contains(result.value)) {
      updated.push_back(result);
    } else {
      accumulated.push_back(leaving(result.value, result.name));
      passed.try_emplace(result.value, result.name);
    }
  }
  for (const mlir::Value value : ingredients(updated, onWafer))
    if (onWafer.contains(value) && passed.try_emplace(value, fmt::format("passed.{}", passed.size())).second)
      accumulated.push_back(leaving(value, passed[value]));

  Ports updateArguments;
  for (const Port& argument : arguments) updateArguments.push_back({argument.value, argument.name});
  for (const auto& [value, name] : passed) updateArguments.push_back({value, name});
  addEntryPoint(*module, "accumulate", whole, arguments, accumulated);
  addEntryPoint(*module, "update", whole, updateArguments, updated);
  return module;
}

}  // namespace waferloom::csx
