// Lowerings of ATen's joins, gathers and padding, and of slices' gradients. Argument numbers follow the ops' schemas.
#include <ATen/WrapDimUtils.h>
#include <fmt/ranges.h>

#include "frontend/lowerings/indices.h"
#include "frontend/lowerings/slices.h"
#include "support/error.h"

namespace waferloom::csx {
namespace {

using graph::Expr;

int dimAmong(const c10::IValue& dim, size_t rank) {
  return static_cast<int>(at::maybe_wrap_dim(dim.toInt(), static_cast<int64_t>(rank)));
}

Expr concatenate(const Call& call) {
  std::vector<at::Tensor> parts = call[0].toTensorVector();
  const size_t out = call.at("out");
  std::erase_if(parts, [](const at::Tensor& part) { return part.numel() == 0; });
  if (parts.empty()) return call.value(out);
  const int dim = dimAmong(call[1], parts.front().dim());
  if (parts.size() == 1) return call.read(parts.front());
  int64_t extent = 0;
  for (const at::Tensor& part : parts) extent += part.size(dim);
  std::optional<Expr> joined;
  int64_t start = 0;
  for (const at::Tensor& part : parts) {
    const Expr placed = putRun(call.read(part).to(call.element(out)), dim, {start, part.size(dim)}, extent);
    joined = joined ? *joined + placed : placed;
    start += part.size(dim);
  }
  return joined.value();
}

Expr sliceBackward(const Call& call) {
  const Shape whole = call[1].toIntVector();
  const int dim = dimAmong(call[2], whole.size());
  const int64_t start = call[3].toInt() < 0 ? std::max<int64_t>(0, call[3].toInt() + whole[dim]) : call[3].toInt();
  return putRun(call.value(0), dim, {start, call.shape(0)[dim], call[5].toInt()}, whole[dim]);
}

Expr selectBackward(const Call& call) {
  Shape shape = call[1].toIntVector();
  const int dim = dimAmong(call[2], shape.size());
  const int64_t extent = std::exchange(shape[dim], 1);
  return putRun(call.value(0).reshape(shape), dim, {(call[3].toInt() + extent) % extent}, extent);
}

Expr gather(const Call& call) {
  if (elementCount(call.shape(2)) == 0) return graph::zeros(call.builder(), call.shape(2), call.element(0));
  const Indices indices = Indices::ofEachElement(call);
  return takeAt(indices.cornerOf(withADim(call.value(0))), indices.dim, indices.values, indices.dims)
      .reshape(call.shape(2));
}

Expr selectSlices(const Call& call) {
  const Indices indices = Indices::ofEachSlice(call);
  const Expr slices = take(withADim(call.value(0)), indices.dim, indices.values);
  if (call.shape(0).empty() && elementCount(indices.shape) != 1) fail(Status::InvalidInput, "a scalar takes one index");
  return call.shape(0).empty() ? slices.reshape({}) : slices;
}

Expr flip(const Call& call) {
  Expr x = call.value(0);
  if (call[1].toIntList().empty()) return x;
  for (const int dim : call.dims(1))
    if (const int64_t extent = x.shape()[dim]; extent > 1)
      x = take(x, dim, static_cast<double>(extent - 1) - graph::iota(call.builder(), {extent}));
  return x;
}

/// A negative width cuts elements off.
Expr padWithConstant(const Call& call) {
  Expr x = call.value(0);
  const Shape widths = call[1].toIntVector();
  if (widths.size() % 2 != 0 || std::cmp_greater(widths.size() / 2, x.rank()))
    fail(Status::InvalidInput, "it has {} widths for a tensor {}", widths.size(), x.shape());
  Shape padded = x.shape();
  std::vector<Run> runs;
  for (const int dim : allDims(x.rank())) {
    const size_t pair = 2 * (padded.size() - 1 - dim);
    const auto [before, after] = pair < widths.size() ? std::pair(widths[pair], widths[pair + 1]) : std::pair(0L, 0L);
    const Run kept = {std::max(-before, 0L), padded[dim] + std::min(before, 0L) + std::min(after, 0L)};
    if (kept.count < 0)
      fail(Status::InvalidInput, "widths {} cut more than all off a tensor {}", widths, call.shape(0));
    x = takeRun(x, dim, kept);
    runs.push_back({std::max(before, 0L), kept.count});
    padded[dim] += before + after;
  }
  const Expr background = call.value(2, x.element()).expand(padded);
  return x.isEmpty() ? background : replaceRuns(background, runs, x);
}

}  // namespace

void addIndexingLowerings(Lowerings& ops) {
  ops.insert({{"cat", concatenate},
              {"constant_pad_nd", padWithConstant},
              {"flip", flip},
              {"gather", gather},
              {"index_select", selectSlices},
              {"select_backward", selectBackward},
              {"slice_backward", sliceBackward}});
  ops["index"] = [](const Call& call) {
    const AdvancedIndex index(call);
    return take(index.join(call.value(0)), index.dim(), index.positions());
  };
}

}  // namespace waferloom::csx
