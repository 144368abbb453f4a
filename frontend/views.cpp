#include "frontend/views.h"

#include <c10/util/strides.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "frontend/lowerings/slices.h"
#include "support/error.h"

namespace waferloom::csx {
namespace {

using graph::Expr;

/// A storage as nested ranges, of each of which a view takes a run.
struct Window {
  Shape extents;
  std::vector<Run> runs;
};

/// With the storage cut at these strides, and at the view's own. Absent if the view is no such window.
std::optional<Window> findWindow(const Geometry& viewed, std::set<int64_t> cuts) {
  std::map<int64_t, int64_t> sizeByStride;
  for (const int dim : viewed.storageOrder()) {
    const int64_t stride = viewed.strides[dim];
    if (!sizeByStride.emplace(stride, viewed.sizes[dim]).second) return std::nullopt;
    const int64_t end = std::min(stride * viewed.sizes[dim], *cuts.rbegin());
    std::erase_if(cuts, [&](int64_t cut) { return cut > stride && cut < end; });
  }
  for (const auto& [stride, size] : sizeByStride) cuts.insert(stride);
  Window window;
  for (auto outer = cuts.rbegin(); *outer > 1; ++outer) {
    const int64_t stride = *std::next(outer);
    const Run run = {viewed.offset % *outer / stride, sizeByStride.contains(stride) ? sizeByStride[stride] : 1};
    if (*outer % stride != 0 || run.start + run.count > *outer / stride) return std::nullopt;
    window.extents.push_back(*outer / stride);
    window.runs.push_back(run);
  }
  return window;
}

std::optional<Window> windowOf(const Geometry& viewed, const Shape& stored) {
  std::set<int64_t> strides = {1};
  for (const int64_t extent : std::views::reverse(stored)) strides.insert(*strides.rbegin() * extent);
  // Along the stored dimensions if it can be, so that none of them is joined with another.
  const std::optional<Window> window = findWindow(viewed, strides);
  return window ? window : findWindow(viewed, {1, elementCount(stored)});
}

/// For a view that is no window, such as a diagonal: where each of its elements is stored.
Expr addressesOf(const Geometry& viewed, graph::Builder& builder) {
  const Shape shape = viewed.storageShape();
  Expr addresses = graph::integer(builder, viewed.offset).expand(shape);
  for (int place = 0; const int dim : viewed.storageOrder())
    addresses = addresses + graph::positions(builder, shape, place++) * graph::integer(builder, viewed.strides[dim]);
  return addresses;
}

/// Without the dimensions along which the address stays.
Expr inMemoryOrder(const Expr& value, const Geometry& geometry) {
  const Dims order = geometry.storageOrder();
  Dims dims = order;
  std::ranges::sort(dims);
  Dims places;
  for (const int dim : dims) places.push_back(positionOf(order, dim).value());
  return value.reshape(extentsOf(geometry.sizes, dims)).broadcast(geometry.storageShape(), places);
}

/// The elements that a view sees, in the order in which they are stored.
Expr partSeenBy(const Geometry& viewed, const Expr& storage) {
  const std::optional<Window> window = windowOf(viewed, storage.shape());
  if (!window) return take(flattened(storage), 0, addressesOf(viewed, storage.builder()));
  if (std::ranges::equal(window->extents, window->runs, {}, {}, &Run::count)) return storage;
  Expr part = storage.reshape(window->extents);
  for (const int dim : allDims(window->runs.size())) part = takeRun(part, dim, window->runs[dim]);
  return part;
}

void requireDistinctAddresses(const Geometry& viewed) {
  const Dims order = viewed.storageOrder();
  bool overlaps = elementCount(viewed.storageShape()) < elementCount(viewed.sizes);
  int64_t span = 1;
  for (const int dim : std::views::reverse(order)) {
    overlaps |= viewed.strides[dim] < span;
    span += viewed.strides[dim] * (viewed.sizes[dim] - 1);
  }
  if (overlaps)
    fail(Status::Unsupported, "it writes to a view {} with strides {}, whose elements may overlap; clone that first",
         viewed.sizes, viewed.strides);
}

}  // namespace

Geometry Geometry::contiguous(const Shape& sizes) {
  const c10::DimVector strides = c10::contiguous_strides(sizes);
  return {sizes, Shape(strides.begin(), strides.end())};
}

Dims Geometry::storageOrder() const {
  Dims dims = allDims(sizes.size());
  std::erase_if(dims, [&](int dim) { return sizes[dim] == 1 || strides[dim] == 0; });
  std::ranges::stable_sort(dims, std::greater(), [&](int dim) { return strides[dim]; });
  return dims;
}

Expr viewAs(const Expr& value, const Geometry& stored, const Geometry& viewed) {
  if (stored == viewed) return value;
  return partSeenBy(viewed, inMemoryOrder(value, stored))
      .reshape(viewed.storageShape())
      .broadcast(viewed.sizes, viewed.storageOrder());
}

Expr writeThrough(const Expr& value, const Geometry& stored, const Geometry& viewed, const Expr& part) {
  requireDistinctAddresses(viewed);
  const Expr storage = inMemoryOrder(value, stored);
  const Expr ordered = inMemoryOrder(part, viewed);
  if (const std::optional<Window> window = windowOf(viewed, storage.shape())) {
    Shape counts;
    std::ranges::transform(window->runs, std::back_inserter(counts), &Run::count);
    return replaceRuns(storage.reshape(window->extents), window->runs, ordered.reshape(counts))
        .reshape(storage.shape());
  }
  const Expr addresses = addressesOf(viewed, value.builder());
  const int64_t extent = elementCount(storage.shape());
  const Expr isSeen = put(addresses >= 0, 0, addresses, extent);
  const Expr placed = put(ordered, 0, addresses, extent);
  return select(isSeen, placed, flattened(storage)).reshape(storage.shape());
}

}  // namespace waferloom::csx
