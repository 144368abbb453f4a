#include "frontend/cell.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "frontend/device.h"
#include "frontend/slices.h"
#include "support/error.h"

namespace waferloom::csx {
namespace {

constexpr std::array kScalarTypes = {at::kFloat, at::kInt, at::kLong, at::kBool};

/// The dimensions along which the address changes, from the slowest to the fastest.
Dims storageOrder(const Geometry& geometry) {
  Dims dims = allDims(geometry.sizes.size());
  std::erase_if(dims, [&](int dim) { return geometry.sizes[dim] == 1 || geometry.strides[dim] == 0; });
  std::ranges::stable_sort(dims, std::greater(), [&](int dim) { return geometry.strides[dim]; });
  return dims;
}

/// A storage as nested ranges, of each of which a view takes a run.
struct Window {
  Shape extents;
  std::vector<Run> runs;
};

/// With the storage cut at these strides, and at the view's own. Absent if the view is no such window.
std::optional<Window> findWindow(const Geometry& viewed, std::set<int64_t> cuts) {
  std::map<int64_t, int64_t> sizeByStride;
  for (const int dim : storageOrder(viewed)) {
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

/// The elements that a view sees, in the order in which they are stored.
graph::Expr partSeenBy(const Geometry& viewed, const graph::Expr& inMemoryOrder) {
  const Shape shape = inMemoryOrder.shape();
  std::set<int64_t> strides = {1};
  for (const int64_t extent : std::views::reverse(shape)) strides.insert(*strides.rbegin() * extent);
  // Along the stored dimensions if it can be, so that none of them is joined with another.
  std::optional<Window> window = findWindow(viewed, strides);
  if (!window) window = findWindow(viewed, {1, elementCount(shape)});
  if (!window)
    fail(Status::Unsupported, "it reads a view {} with strides {} of a tensor {}, which has no lowering", viewed.sizes,
         viewed.strides, shape);
  if (std::ranges::equal(window->extents, window->runs, {}, {}, &Run::count)) return inMemoryOrder;
  graph::Expr part = inMemoryOrder.reshape(window->extents);
  for (const int dim : allDims(window->runs.size())) part = takeRun(part, dim, window->runs[dim]);
  return part;
}

}  // namespace

graph::Expr viewAs(const graph::Expr& value, const Geometry& stored, const Geometry& viewed) {
  if (stored == viewed) return value;
  const Dims order = storageOrder(stored);
  Dims dims = order;
  std::ranges::sort(dims);
  Dims places;
  for (const int dim : dims) places.push_back(positionOf(order, dim).value());
  const graph::Expr inMemoryOrder =
      value.reshape(extentsOf(stored.sizes, dims)).broadcast(extentsOf(stored.sizes, order), places);

  const Dims viewedOrder = storageOrder(viewed);
  return partSeenBy(viewed, inMemoryOrder)
      .reshape(extentsOf(viewed.sizes, viewedOrder))
      .broadcast(viewed.sizes, viewedOrder);
}

ElementType toElementType(at::ScalarType type) {
  const auto* found = std::ranges::find(kScalarTypes, storedType(type));
  if (found == kScalarTypes.end())
    fail(Status::Unsupported, "the wafer has float32, 16-bit float, int32, int64 and bool tensors, but no {}",
         c10::toString(type));
  return static_cast<ElementType>(found - kScalarTypes.begin());
}

at::ScalarType toScalarType(ElementType element) { return kScalarTypes.at(static_cast<size_t>(element)); }

}  // namespace waferloom::csx
