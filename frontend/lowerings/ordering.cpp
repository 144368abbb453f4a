// Lowerings of ATen's sorts and searches. An element's place is the count of those that come before it, so a row of n
// takes n * n comparisons, all independent, and no branch.
#include <limits>

#include "frontend/lowerings/call.h"
#include "frontend/lowerings/slices.h"
#include "support/error.h"

namespace waferloom::csx {
namespace {

using graph::Expr;

/// NaN is the largest.
Expr isBelow(const Expr& left, const Expr& right) { return (left < right) | (isNan(right) & ~isNan(left)); }

Expr countOf(const Expr& truths, int dim) { return truths.to(ElementType::Float32).sum({dim}).to(ElementType::Int64); }

/// Equal elements keep their order.
Expr placesOf(const Expr& x, int dim, bool descends) {
  const int other = x.rank();
  Shape pairs = x.shape();
  pairs.push_back(pairs[dim]);
  Dims rivalDims = allDims(x.rank());
  rivalDims[dim] = other;
  const Expr own = x.restore(pairs, {other});
  const Expr rival = x.broadcast(pairs, rivalDims);
  const Expr leads = descends ? isBelow(own, rival) : isBelow(rival, own);
  const Expr trails = descends ? isBelow(rival, own) : isBelow(own, rival);
  const Expr ownPosition = graph::positions(x.builder(), pairs, dim);
  const Expr isEarlier = graph::positions(x.builder(), pairs, other) < ownPosition;
  return countOf(leads | (~trails & isEarlier), other);
}

/// For a few out of many: the extreme, and then again and again that of the rest.
Expr pickOneByOne(const Expr& x, int dim, int64_t count, bool descends) {
  const Shape shape = x.shape();
  const Shape picked = replacing(shape, dim, {count});
  const Expr position = graph::positions(x.builder(), shape, dim);
  const Expr place = graph::positions(x.builder(), picked, dim);
  const Expr key = select(isNan(x), x.scalar(std::numeric_limits<double>::infinity()), x) * (descends ? 1 : -1);
  Expr isFree = position >= 0;
  Expr indices = place;
  for (int64_t round = 0; round < count; ++round) {
    const Expr best = select(isFree, key, -std::numeric_limits<double>::infinity()).max({dim}).restore(shape, {dim});
    // Of NaN and infinity, which have one key, NaN is the larger.
    const Expr merit = select(isFree & equal(key, best), isNan(x).to(ElementType::Float32) * (descends ? 1 : -1), -2);
    const Expr index = argmax(merit, dim);
    isFree = isFree & ~equal(position, index.restore(shape, {dim}));
    indices = select(equal(place, static_cast<double>(round)), index.restore(picked, {dim}), indices);
  }
  return indices;
}

/// The values that come first along `dim`, in order, and their positions.
std::array<Expr, 2> firstInOrder(const Expr& x, int dim, int64_t count, bool descends) {
  // A round takes about as long as this many comparisons for each element.
  constexpr int64_t kComparisonsInARound = 32;
  const int64_t extent = x.shape()[dim];
  if (extent > kLargestExactFloat) fail(Status::Unsupported, "it orders {} elements, and can take 2^24", extent);
  const Dims all = allDims(x.rank());
  const Expr indices = [&] {
    if (x.isReal() && count * kComparisonsInARound < extent && count <= kComparisonsInARound)
      return pickOneByOne(x, dim, count, descends);
    const Expr positions = graph::positions(x.builder(), x.shape(), dim).to(ElementType::Float32);
    return takeRun(putAt(positions, dim, placesOf(x, dim, descends), all, extent), dim, {0, count})
        .to(ElementType::Int64);
  }();
  return {takeAt(x, dim, indices, all), indices};
}

Results leading(const Call& call, std::optional<int64_t> count, bool descends) {
  const Expr x = withADim(call.value(0));
  const int dim = call.dim(call.at("dim"));
  const auto [values, indices] = firstInOrder(x, dim, count.value_or(x.shape()[dim]), descends);
  if (call.shape(0).empty() && !values.isEmpty()) return {values.reshape({}), indices.reshape({})};
  return {values, indices};
}

/// The element at one place of the ascending order. With `yieldsToNan`, any NaN wins.
Results elementAt(const Call& call, std::optional<int64_t> place, bool yieldsToNan) {
  const bool hasDim = call.has(call.at("dim"));
  const Expr x = hasDim ? withADim(call.value(0)) : flattened(call.value(0));
  const int dim = hasDim ? call.dim(call.at("dim")) : 0;
  const int64_t extent = x.shape()[dim];
  if (const int64_t last = extent - 1; place.value_or(0) < 0 || place.value_or(0) > last)
    fail(Status::InvalidInput, "it asks for element {} of {}", place.value_or(0) + 1, extent);
  Expr isChosen =
      equal(placesOf(x, dim, /*descends=*/false), graph::integer(call.builder(), place.value_or((extent - 1) / 2)));
  if (yieldsToNan) isChosen = select(isNan(x).max({dim}).restore(x.shape(), {dim}), isNan(x), isChosen);
  const Expr index = keepDims(argmax(isChosen, dim), x.shape(), {dim});
  Shape shape = replacing(x.shape(), dim, {});
  if (call.flag(call.at("keepdim")) && !call.shape(0).empty()) shape = index.shape();
  Results results = takeAt(x, dim, index, allDims(x.rank())).reshape(shape);
  if (hasDim) results.emplace_back(index.reshape(shape));
  return results;
}

/// For each value, the count of the boundaries that come before it.
Expr search(const Call& call, size_t boundariesArgument, size_t valuesArgument) {
  const ElementType element = call.common({boundariesArgument, valuesArgument});
  const Expr boundaries = call.value(boundariesArgument, element);
  const Expr values = call.value(valuesArgument, element);
  const int last = values.rank();
  if (boundaries.rank() == 0 ||
      (boundaries.rank() > 1 && (boundaries.rank() != last || replacing(boundaries.shape(), last - 1, {}) !=
                                                                  replacing(values.shape(), last - 1, {}))))
    fail(Status::InvalidInput, "its boundaries must be one row, or a row for each row of its values");
  Shape pairs = values.shape();
  pairs.push_back(boundaries.shape().back());
  Dims boundaryDims = allDims(boundaries.rank());
  boundaryDims.back() = last;
  const Expr boundary = boundaries.broadcast(pairs, boundaryDims);
  const Expr value = values.restore(pairs, {last});
  const size_t side = call.at("side");
  const bool isRight = call.flag(call.at("right")) || (call.has(side) && call[side].toStringRef() == "right");
  return countOf(isRight ? ~isBelow(value, boundary) : isBelow(boundary, value), last)
      .to(call.flag(call.at("out_int32")) ? ElementType::Int32 : ElementType::Int64);
}

}  // namespace

void addOrderingLowerings(Lowerings& ops) {
  ops["sort"] = [](const Call& call) { return leading(call, std::nullopt, call.flag(call.at("descending"))); };
  ops["topk"] = [](const Call& call) { return leading(call, call[1].toInt(), call.flag(call.at("largest"))); };
  ops["kthvalue"] = [](const Call& call) { return elementAt(call, call[1].toInt() - 1, /*yieldsToNan=*/false); };
  ops["median"] = [](const Call& call) { return elementAt(call, std::nullopt, /*yieldsToNan=*/true); };
  ops["searchsorted"] = [](const Call& call) { return search(call, 0, 1); };
  ops["bucketize"] = [](const Call& call) { return search(call, 1, 0); };
}

}  // namespace waferloom::csx
