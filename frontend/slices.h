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

/// Along `dim`, each element of the result is the one that `indices` names. `indexDims` are the dimensions of the
/// result that `indices` has, `dim` among them.
graph::Expr takeAt(const graph::Expr& whole, int dim, const graph::Expr& indices, const Dims& indexDims);
/// The transpose of that: elements that go to one position add up.
graph::Expr putAt(const graph::Expr& part, int dim, const graph::Expr& indices, const Dims& indexDims, int64_t extent);

}  // namespace waferloom::csx
