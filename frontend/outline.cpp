#include "frontend/outline.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/BuiltinOps.h>

#include "ir/graph/location.h"
#include "ir/graph/ops.h"
#include "support/error.h"

namespace waferloom::csx {
namespace {

std::string nameOf(mlir::BlockArgument argument) {
  auto function = mlir::cast<mlir::func::FuncOp>(argument.getOwner()->getParentOp());
  return function.getArgAttrOfType<mlir::StringAttr>(argument.getArgNumber(), graph::kNameAttr).str();
}

}  // namespace

/// A context has one object for each name, type and attribute, so their addresses stand for them.
Outline::Outline(mlir::ModuleOp graph, const std::map<std::string, size_t>& fingerprints) {
  const auto add = [&](const void* unique) { words_.push_back(reinterpret_cast<uintptr_t>(unique)); };
  // By first use, so that one more argument changes nothing before the op that reads it.
  llvm::DenseMap<mlir::Value, size_t> numbers;
  const auto addValue = [&](mlir::Value value) {
    words_.push_back(numbers.try_emplace(value, numbers.size()).first->second);
    add(value.getType().getAsOpaquePointer());
    if (const auto argument = mlir::dyn_cast<mlir::BlockArgument>(value); argument && !fingerprints.empty())
      if (const auto found = fingerprints.find(nameOf(argument)); found != fingerprints.end())
        words_.push_back(found->second);
  };
  for (mlir::func::FuncOp function : graph.getOps<mlir::func::FuncOp>())
    for (mlir::Operation& op : function.getOps()) {
      add(op.getName().getAsOpaquePointer());
      add(op.getAttrDictionary().getAsOpaquePointer());
      llvm::for_each(op.getOperands(), addValue);
      llvm::for_each(op.getResults(), addValue);
      ops_.emplace_back(words_.size(), op.getLoc().getAsOpaquePointer());
    }
  for (mlir::func::FuncOp function : graph.getOps<mlir::func::FuncOp>()) {
    llvm::for_each(function.getArguments(), addValue);
    add(function->getAttrDictionary().getAsOpaquePointer());
  }
}

std::string Outline::describeAt(size_t word) const {
  const auto op = std::ranges::upper_bound(ops_, word, {}, &decltype(ops_)::value_type::first);
  const Origin origin = op == ops_.end() ? Origin() : graph::originOf(mlir::Location::getFromOpaquePointer(op->second));
  return origin.op.empty() ? "its end" : origin.op + inModule(origin);
}

std::string Outline::differenceFrom(const Outline& earlier, int64_t earlierStep, int64_t step) const {
  if (*this == earlier) return "";
  const size_t word = std::ranges::mismatch(words_, earlier.words_).in1 - words_.begin();
  const std::string now = describeAt(word);
  const std::string before = earlier.describeAt(word);
  return fmt::format("the graph differs at step {}: ", step) +
         (now == before ? fmt::format("{} has other numbers, shapes or operands than at step {}", now, earlierStep)
                        : fmt::format("it has {}, where step {} has {}", now, earlierStep, before));
}

void Outline::requireRepeats(const Outline& settled, int64_t step) const {
  if (const std::string difference = differenceFrom(settled, kSettledStep, step); !difference.empty())
    fail(Status::Unsupported,
         "{}. A wafer repeats one graph, so what the host does in a step, such as counting or drawing random numbers, "
         "stands still. Do that on the device, in a buffer, and choose with torch.where",
         difference);
}

}  // namespace waferloom::csx
