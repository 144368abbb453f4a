#include "frontend/lowerings/slices.h"

namespace waferloom::csx {
namespace {

using graph::Expr;

Expr indicesOf(const Run& run, graph::Builder& builder) {
  return graph::iota(builder, {run.count}) * graph::integer(builder, run.step) + graph::integer(builder, run.start);
}

enum class Move : unsigned char { Takes, Puts, PutsAndAdds };

/// A lookup from `values` to a tensor with another extent along `dim`.
Expr lookUpAlong(const Expr& values, int dim, int64_t extent, const Expr& indices, const Dims& indexDims, Move move) {
  const Dims plain = allDims(values.rank());
  Dims indexed = plain;
  indexed[dim] = values.rank();
  const bool takes = move == Move::Takes;
  const Einsum einsum = {{indexDims, takes ? indexed : plain}, {takes ? plain : indexed}};
  return lookup(einsum, values.rank(), indices, values, replacing(values.shape(), dim, {extent}),
                move == Move::PutsAndAdds);
}

/// A run that is one of a few equal blocks, such as half of a head, needs no lookup. The blocks become a dimension, and
/// selecting along that fuses with the kernels around it.
struct Block {
  static bool suits(const Run& run, int64_t extent) {
    constexpr int64_t kMostBlocks = 4;
    return run.step == 1 && run.count > 1 && extent % run.count == 0 && run.start % run.count == 0 &&
           extent / run.count <= kMostBlocks;
  }

  Block(const Expr& tensor, int dim, const Run& run, int64_t extent)
      : shape(replacing(tensor.shape(), dim, {extent / run.count, run.count})),
        isChosen(equal(graph::positions(tensor.builder(), shape, dim),
                       graph::integer(tensor.builder(), run.start / run.count))) {}

  Shape shape;
  Expr isChosen;
};

/// The subscripts of `take` and `put`. The indexed dimension has the last letter.
struct Spread {
  Spread(int partRank, int dim, int indexRank)
      : part(allDims(partRank)), indices(part.begin() + dim, part.begin() + dim + indexRank) {
    whole = without(part, indices);
    whole.insert(whole.begin() + dim, partRank);
  }
  Dims part;
  Dims indices;
  Dims whole;
};

}  // namespace

Expr takeAt(const Expr& whole, int dim, const Expr& indices, const Dims& indexDims) {
  const int64_t count = indices.shape()[positionOf(indexDims, dim).value()];
  return lookUpAlong(whole, dim, count, indices, indexDims, Move::Takes);
}

Expr putAt(const Expr& part, int dim, const Expr& indices, const Dims& indexDims, int64_t extent) {
  return lookUpAlong(part, dim, extent, indices, indexDims, Move::PutsAndAdds);
}

Expr takeRun(const Expr& whole, int dim, const Run& run) {
  const int64_t extent = whole.shape()[dim];
  if (run.count == extent) return whole;
  if (!Block::suits(run, extent)) return takeAt(whole, dim, indicesOf(run, whole.builder()), {dim});
  const Block block(whole, dim, run, extent);
  return select(block.isChosen, whole.reshape(block.shape), 0).sum({dim});
}

Expr putRun(const Expr& part, int dim, const Run& run, int64_t extent) {
  if (run.count == extent) return part;
  if (!Block::suits(run, extent))
    return lookUpAlong(part, dim, extent, indicesOf(run, part.builder()), {dim}, Move::Puts);
  const Block block(part, dim, run, extent);
  return select(block.isChosen, part.restore(block.shape, {dim}), 0).reshape(replacing(part.shape(), dim, {extent}));
}

Expr replaceRuns(const Expr& whole, const std::vector<Run>& runs, const Expr& part) {
  const Shape shape = whole.shape();
  graph::Builder& builder = whole.builder();
  Expr placed = part;
  Expr isInside = graph::integer(builder, 1, ElementType::Bool);
  for (const int dim : allDims(shape.size())) {
    const Run& run = runs[dim];
    if (run.count == shape[dim]) continue;
    if (run.count > 1) placed = putRun(placed, dim, run, shape[dim]);
    const Expr place = graph::positions(builder, shape, dim) - graph::integer(builder, run.start);
    isInside = isInside & (place >= 0) & (place < graph::integer(builder, run.count));
  }
  return select(isInside, placed, whole);
}

Expr take(const Expr& whole, int dim, const Expr& indices) {
  const Shape shape = replacing(whole.shape(), dim, indices.shape());
  const Spread dims(static_cast<int>(shape.size()), dim, indices.rank());
  return lookup({{dims.indices, dims.whole}, {dims.part}}, dims.whole[dim], indices, whole, shape);
}

Expr put(const Expr& part, int dim, const Expr& indices, int64_t extent) {
  const Spread dims(part.rank(), dim, indices.rank());
  return lookup({{dims.indices, dims.part}, {dims.whole}}, dims.whole[dim], indices, part,
                replacing(part.shape(), dim, {extent}, indices.rank()), /*addsUp=*/true);
}

Shape replacing(Shape shape, int dim, const Shape& extents, int count) {
  shape.insert(shape.erase(shape.begin() + dim, shape.begin() + dim + count), extents.begin(), extents.end());
  return shape;
}

Expr permuted(const Expr& input, const Dims& order) {
  Dims places;
  for (const int dim : allDims(order.size())) places.push_back(positionOf(order, dim).value());
  return input.broadcast(extentsOf(input.shape(), order), places);
}

Expr keepDims(const Expr& reduced, Shape shape, const Dims& dims) {
  for (const int dim : dims) shape[dim] = 1;
  return reduced.reshape(shape);
}

}  // namespace waferloom::csx
