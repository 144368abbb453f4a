// Lowerings of ATen's writes to indexed elements. Sums are lookups. Whatever else has to choose among the values that
// go to one element compares every index with every position.
#include <fmt/ranges.h>

#include "frontend/lowerings/indices.h"
#include "frontend/lowerings/slices.h"
#include "support/error.h"

namespace waferloom::csx {
namespace {

using graph::Expr;

/// Values on their way to the elements that some indices name.
class Scatter {
 public:
  Scatter(Indices indices, int64_t extent) : indices_(std::move(indices)), extent_(extent) {}

  Expr sum(const Expr& values) const { return putAt(values, indices_.dim, indices_.values, indices_.dims, extent_); }

  /// Being a lookup, it also refuses an index that is outside.
  Expr counts() const {
    const Expr ones = graph::constant(indices_.values.builder(), 1).expand(indices_.values.shape());
    return putAt(ones, ownDim(), indices_.values, allDims(ones.rank()), extent_).broadcast(shape(), indices_.dims);
  }

  Expr largest(const Expr& values) const {
    return largestOf(values, indices_.dim, indices_.values.broadcast(values.shape(), indices_.dims),
                     values.scalar(lowestOf(values.element())));
  }

  /// Of several for one element the last stays, as on the CPU.
  Expr last(const Expr& values) const {
    const Expr& indices = indices_.values;
    if (indices.shape()[ownDim()] > kLargestExactFloat) fail(Status::Unsupported, "it can take 2^24 indices");
    const Expr place = graph::positions(indices.builder(), indices.shape(), ownDim()).to(ElementType::Float32);
    return takeAt(values, indices_.dim, largestOf(place, ownDim(), indices, place.scalar(0)), indices_.dims);
  }

 private:
  int ownDim() const { return positionOf(indices_.dims, indices_.dim).value(); }
  Shape shape() const { return replacing(indices_.shape, indices_.dim, {extent_}); }

  Expr largestOf(const Expr& values, int dim, const Expr& indices, const Expr& lowest) const {
    const Shape pairs = replacing(values.shape(), dim, {values.shape()[dim], extent_});
    const Expr position = graph::positions(values.builder(), pairs, dim + 1);
    const Expr goesThere = equal(indices.to(ElementType::Int64).restore(pairs, {dim + 1}), position);
    return select(goesThere, values.restore(pairs, {dim + 1}), lowest).max({dim});
  }

  Indices indices_;
  int64_t extent_;
};

/// What becomes of an element and of the values for it.
struct Merge {
  std::string name;
  bool includesOwn = true;

  static Merge of(const Call& call, const std::string& usual) {
    const size_t reduce = call.at("reduce");
    const size_t includesOwn = call.at("include_self");
    return {call.has(reduce) ? call[reduce].toStringRef() : usual, !call.has(includesOwn) || call.flag(includesOwn)};
  }
};

Expr merged(const Expr& before, const Indices& indices, const Expr& given, const Merge& merge) {
  const Scatter scatter(indices, before.shape()[indices.dim]);
  const auto values = [&] { return given.to(before.element()).expand(indices.shape); };
  const bool sums = merge.name == "sum" || merge.name == "add";
  if (sums && merge.includesOwn) return before + scatter.sum(values());
  const Expr counts = scatter.counts();
  const Expr after = [&] {
    if (merge.name == "replace") return given.rank() == 0 ? given.to(before.element()) : scatter.last(values());
    if (sums) return scatter.sum(values());
    if (merge.name == "mean" && before.isReal())
      return merge.includesOwn ? (before + scatter.sum(values())) / (counts + 1) : scatter.sum(values()) / counts;
    if (merge.name != "amax" && merge.name != "amin")
      fail(Status::Unsupported, "it has a lowering for a sum, amax, amin and the mean of floats, not {}", merge.name);
    const auto turned = [&](const Expr& x) { return merge.name == "amax" ? x : orderReversed(x); };
    const Expr largest = scatter.largest(turned(values()));
    return turned(merge.includesOwn ? maximum(largest, turned(before)) : largest);
  }();
  return select(counts > 0, after, before);
}

/// Its arguments run (input, dim, index, values).
Lowering scatteringElements(const std::string& usual) {
  return [=](const Call& call) {
    if (elementCount(call.shape(2)) == 0) return call.value(0);
    const Expr input = withADim(call.value(0));
    const Indices indices = Indices::ofEachElement(call);
    Expr values = call.value(3, input.element());
    if (values.rank() > 0) values = takeRun(indices.cornerOf(values), indices.dim, {0, indices.shape[indices.dim]});
    const Expr corner = merged(indices.cornerOf(input), indices, values, Merge::of(call, usual));
    std::vector<Run> runs;
    for (const int64_t extent : corner.shape()) runs.push_back({0, extent});
    return (corner.shape() == input.shape() ? corner : replaceRuns(input, runs, corner)).reshape(call.shape(0));
  };
}

/// Likewise. Only `index_fill` counts negative indices from the end.
Lowering scatteringSlices(const std::string& usual, bool wraps = false) {
  return [=](const Call& call) {
    const Expr input = withADim(call.value(0));
    Indices indices = Indices::ofEachSlice(call);
    if (indices.values.isEmpty() || input.isEmpty()) return call.value(0);
    const Expr& given = indices.values;
    if (wraps) indices.values = select(given < 0, given + static_cast<double>(input.shape()[indices.dim]), given);
    Expr values = call.value(3, input.element());
    if (const size_t alpha = call.at("alpha"); call.has(alpha) && !call.isOne(alpha))
      values = values * call.value(alpha, input.element());
    return merged(input, indices, values, Merge::of(call, usual)).reshape(call.shape(0));
  };
}

/// `x[mask] = value` keeps its shape, as long as the value is the same for all that the mask selects.
std::optional<Expr> putWhereMasked(const Call& call) {
  const std::vector<at::Tensor> tensors = indexTensorsOf(call);
  const auto mask = std::ranges::find_if(tensors, &at::Tensor::defined);
  if (std::ranges::count_if(tensors, &at::Tensor::defined) != 1 || mask->scalar_type() != at::kBool)
    return std::nullopt;
  const Expr input = call.value(0);
  const auto first = static_cast<int>(mask - tensors.begin());
  const Dims masked = without(allDims(first + mask->dim()), allDims(first));
  if (first + mask->dim() > input.rank() || extentsOf(input.shape(), masked) != mask->sizes())
    fail(Status::InvalidInput, "its mask {} does not fit a tensor {}", mask->sizes().vec(), input.shape());
  Shape shape = call.shape(2);
  shape.erase(shape.begin(), std::ranges::find_if(shape, [](int64_t extent) { return extent != 1; }));
  if (std::ssize(shape) > input.rank() - first - mask->dim()) refuseDataDependentShape();
  const Expr value = call.value(2, input.element()).reshape(shape);
  const Expr isSelected = call.read(*mask).broadcast(input.shape(), masked);
  return select(isSelected, call.flag(3) ? input + value : value, input);
}

Expr putAtIndices(const Call& call) {
  if (const std::optional<Expr> masked = putWhereMasked(call)) return *masked;
  const AdvancedIndex index(call);
  const Expr joined = index.join(call.value(0));
  if (index.positions().isEmpty() || joined.isEmpty()) return call.value(0);
  Expr values = call.value(2, joined.element());
  const Shape named = replacing(joined.shape(), index.dim(), index.positions().shape());
  if (call.flag(3))
    return index.split(joined + put(values.expand(named), index.dim(), index.positions(), joined.shape()[index.dim()]));
  const Expr positions = flattened(index.positions());
  const Indices indices = {
      index.dim(), {index.dim()}, positions, replacing(joined.shape(), index.dim(), positions.shape())};
  if (values.rank() > 0) values = values.expand(named).reshape(indices.shape);
  return index.split(merged(joined, indices, values, {"replace"}));
}

}  // namespace

void addScatterLowerings(Lowerings& ops) {
  ops["scatter"] = scatteringElements("replace");
  ops["scatter_add"] = ops["scatter_reduce"] = scatteringElements("sum");
  ops["index_copy"] = scatteringSlices("replace");
  ops["index_fill"] = scatteringSlices("replace", /*wraps=*/true);
  ops["index_add"] = ops["index_reduce"] = scatteringSlices("sum");
  ops["_index_put_impl"] = putAtIndices;
}

}  // namespace waferloom::csx
