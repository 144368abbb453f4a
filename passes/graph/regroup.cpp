#include "passes/graph/regroup.h"

#include "ir/graph/expr.h"

namespace waferloom {
namespace {

using graph::Expr;

/// A shape whose middle dimensions count as one.
struct Grouping {
  Shape outer;
  Shape group;
  Shape inner;

  static Grouping around(const Shape& shape, ptrdiff_t begin, ptrdiff_t end) {
    const auto first = shape.begin();
    return {{first, first + begin}, {first + begin, first + end}, {first + end, shape.end()}};
  }

  Shape with(const Shape& middle) const {
    Shape shape = outer;
    llvm::append_range(shape, middle);
    llvm::append_range(shape, inner);
    return shape;
  }

  /// Either from the split form to the joined one, or back.
  Expr move(const Expr& values, bool joins) const {
    const Dims split = allDims(with(group).size());
    const int flat = static_cast<int>(split.size());
    const auto begin = split.begin() + std::ssize(outer);
    const Dims positions(begin, begin + std::ssize(group));
    Dims joined = without(split, positions);
    joined.insert(joined.begin() + std::ssize(outer), flat);
    const Einsum einsum = {{positions, joins ? split : joined}, {joins ? joined : split}};
    return lookup(einsum, flat, graph::iota(values.builder(), group), values,
                  with(joins ? Shape{elementCount(group)} : group));
  }
  Expr join(const Expr& values) const { return move(values.reshape(with(group)), /*joins=*/true); }
  Expr split(const Expr& values) const { return move(values, /*joins=*/false); }
};

/// The number of elements before each dimension, and after the last.
Shape leadingCounts(const Shape& shape) {
  Shape counts = {1};
  for (const int64_t extent : shape) counts.push_back(counts.back() * extent);
  return counts;
}

}  // namespace

void regroupByLookups(graph::ReshapeOp reshape, int dim) {
  const Shape from = graph::shapeOf(reshape.getInput());
  const Shape to = graph::shapeOf(reshape);
  const Shape fromCounts = leadingCounts(from);
  const Shape toCounts = leadingCounts(to);
  const auto placeInResult = [&](ptrdiff_t border) {
    return std::ranges::find(toCounts, fromCounts[border]) - toCounts.begin();
  };
  ptrdiff_t begin = dim;
  ptrdiff_t end = dim + 1;
  while (placeInResult(begin) == std::ssize(toCounts)) --begin;
  while (placeInResult(end) == std::ssize(toCounts)) ++end;

  graph::Builder builder(reshape.getLoc(), reshape);
  Grouping grouping = Grouping::around(from, begin, end);
  const Expr joined = grouping.join({builder, reshape.getInput()});
  grouping.group = Grouping::around(to, placeInResult(begin), placeInResult(end)).group;
  reshape.replaceAllUsesWith(grouping.split(joined).reshape(to).value());
  reshape.erase();
}

void isolateDim(graph::StructuredOp op, int letter, const Shape& factors, const std::vector<bool>& stay) {
  const Einsum einsum = op.relation();
  const auto groupingOf = [&](mlir::Value tensor, int dim) {
    Grouping grouping = Grouping::around(graph::shapeOf(tensor), dim, dim + 1);
    grouping.group = factors;
    return grouping;
  };
  graph::Builder builder(op.getLoc(), op);
  for (const auto [input, subscripts] : llvm::zip(op->getOpOperands(), einsum.inputs))
    if (const std::optional<int> dim = positionOf(subscripts, letter); dim && !stay[input.getOperandNumber()])
      input.set(groupingOf(input.get(), *dim).join({builder, input.get()}).value());
  builder.setInsertionPointAfter(op);
  for (const auto [result, subscripts] : llvm::zip(op->getResults(), einsum.outputs))
    if (const std::optional<int> dim = positionOf(subscripts, letter);
        dim && !stay[op->getNumOperands() + result.getResultNumber()]) {
      const llvm::SmallVector<mlir::OpOperand*> uses = llvm::to_vector(llvm::make_pointer_range(result.getUses()));
      const Expr joined(builder, result);
      const mlir::Value cut = groupingOf(result, *dim).split(joined).reshape(joined.shape()).value();
      for (mlir::OpOperand* use : uses) use->set(cut);
    }
}

}  // namespace waferloom
