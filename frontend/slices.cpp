#include "frontend/slices.h"

#include "support/error.h"

namespace waferloom::csx {
namespace {

using graph::Expr;

Expr indicesOf(const Run& run, graph::Builder& builder) {
  return graph::iota(builder, {run.count}) * graph::integer(builder, run.step) + graph::integer(builder, run.start);
}

/// A lookup from `values` to a tensor with another extent along `dim`. One of the two is the side that is indexed.
Expr lookUpAlong(const Expr& values, int dim, int64_t extent, const Expr& indices, const Dims& indexDims,
                 bool indexesValues) {
  if (values.element() != ElementType::Float32 && values.element() != ElementType::Bool)
    fail(Status::Unsupported, "it moves a part of an integer tensor; convert that to float32 first");
  const Dims plain = allDims(values.rank());
  Dims indexed = plain;
  indexed[dim] = values.rank();
  Shape shape = values.shape();
  shape[dim] = extent;
  const Einsum einsum = {{indexDims, indexesValues ? indexed : plain}, {indexesValues ? plain : indexed}};
  return lookup(einsum, values.rank(), indices, values.to(ElementType::Float32), shape).to(values.element());
}

}  // namespace

Expr takeAt(const Expr& whole, int dim, const Expr& indices, const Dims& indexDims) {
  const int64_t count = indices.shape()[positionOf(indexDims, dim).value()];
  return lookUpAlong(whole, dim, count, indices, indexDims, /*indexesValues=*/true);
}

Expr putAt(const Expr& part, int dim, const Expr& indices, const Dims& indexDims, int64_t extent) {
  return lookUpAlong(part, dim, extent, indices, indexDims, /*indexesValues=*/false);
}

Expr takeRun(const Expr& whole, int dim, const Run& run) {
  return run.count == whole.shape()[dim] ? whole : takeAt(whole, dim, indicesOf(run, whole.builder()), {dim});
}

Expr putRun(const Expr& part, int dim, const Run& run, int64_t extent) {
  return run.count == extent ? part : putAt(part, dim, indicesOf(run, part.builder()), {dim}, extent);
}

}  // namespace waferloom::csx
