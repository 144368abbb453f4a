// Parts of tensors. The graph has no op for them: a part is read by a lookup, and put back by the lookup's transpose.
#pragma once

#include "ir/graph/expr.h"

namespace waferloom::csx {

/// `count` positions along a dimension, from `start` on and `step` apart.
struct Run {
  int64_t start = 0;
  int64_t count = 1;
  int64_t step = 1;
};

graph::Expr takeRun(const graph::Expr& whole, int dim, const Run& run);
/// Zeros of this extent along `dim`, with `part` at the run's positions.
graph::Expr putRun(const graph::Expr& part, int dim, const Run& run, int64_t extent);

/// `whole`, with `part` at the runs' positions: one run of step 1 for each dimension.
graph::Expr replaceRuns(const graph::Expr& whole, const std::vector<Run>& runs, const graph::Expr& part);

/// Along `dim`, each element of the result is the one that `indices` names. `indexDims` are the dimensions of the
/// result that `indices` has, `dim` among them.
graph::Expr takeAt(const graph::Expr& whole, int dim, const graph::Expr& indices, const Dims& indexDims);
/// The transpose of that: elements that go to one position add up.
graph::Expr putAt(const graph::Expr& part, int dim, const graph::Expr& indices, const Dims& indexDims, int64_t extent);

/// As NumPy's `take`: all dimensions of `indices` stand in the place of `dim`.
graph::Expr take(const graph::Expr& whole, int dim, const graph::Expr& indices);
/// The transpose of that.
graph::Expr put(const graph::Expr& part, int dim, const graph::Expr& indices, int64_t extent);

/// `shape`, with `extents` in the place of `count` dimensions from `dim` on.
Shape replacing(Shape shape, int dim, const Shape& extents, int count = 1);
/// Dimension i of the result is dimension `order[i]` of the input.
graph::Expr permuted(const graph::Expr& input, const Dims& order);
inline graph::Expr flattened(const graph::Expr& input) { return input.reshape({elementCount(input.shape())}); }
/// PyTorch lets an op work along dimension 0 of a scalar.
inline graph::Expr withADim(const graph::Expr& input) { return input.rank() == 0 ? flattened(input) : input; }
/// Turns the order of the values round, so that a maximum finds the minimum. It is its own inverse.
inline graph::Expr orderReversed(const graph::Expr& input) { return input.isReal() ? -input : ~input; }
/// With extent 1 for each dimension that a reduction of `shape` over `dims` took away.
graph::Expr keepDims(const graph::Expr& reduced, Shape shape, const Dims& dims);

}  // namespace waferloom::csx
