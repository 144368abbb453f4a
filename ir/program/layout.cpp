#include "ir/program/layout.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <numeric>

#include "support/arithmetic.h"
#include "support/text.h"

namespace waferloom {
namespace {

/// Where the run of PE `pe` starts. Arranged so that no intermediate exceeds `total` or `peCount` squared.
int64_t runStart(int64_t total, int64_t peCount, int64_t pe) {
  return total / peCount * pe + total % peCount * pe / peCount;
}

/// The leading split dimensions that a tensor has stay split; the others become its spread.
AxisLayout follow(const AxisLayout& split, const Shape& extents, const Dims& subscripts) {
  AxisLayout axis;
  for (const int dim : split.dims) {
    const std::optional<int> position = positionOf(subscripts, dim);
    if (!position) break;
    axis.dims.push_back(*position);
  }
  if (axis.isSplit())
    for (size_t i = axis.dims.size(); i < split.dims.size(); ++i) axis.spread *= extents[split.dims[i]];
  return axis;
}

}  // namespace

int64_t elementCount(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

double uncheckedElementCount(const Shape& shape) {
  double elements = 1;
  for (const int64_t extent : shape) elements *= static_cast<double>(std::max<int64_t>(extent, 0));
  return elements;
}

Shape extentsOf(const Shape& shape, const Dims& dims) {
  Shape extents;
  for (const int dim : dims) extents.push_back(shape[dim]);
  return extents;
}

Dims allDims(size_t rank) {
  Dims dims(rank);
  std::iota(dims.begin(), dims.end(), 0);
  return dims;
}

std::optional<int> positionOf(const Dims& dims, int dim) {
  const auto found = std::ranges::find(dims, dim);
  if (found == dims.end()) return std::nullopt;
  return static_cast<int>(found - dims.begin());
}

Dims without(const Dims& dims, const Dims& removed) {
  Dims rest = dims;
  std::erase_if(rest, [&](int dim) { return contains(removed, dim); });
  return rest;
}

std::string toString(const GridSize& size) { return fmt::format("{}x{}", size[kX], size[kY]); }

std::optional<GridSize> parseGridSize(std::string_view text) {
  const size_t cross = text.find_first_of("xX");
  if (cross == std::string_view::npos) return std::nullopt;
  const std::optional<int64_t> width = parseInteger(text.substr(0, cross));
  const std::optional<int64_t> height = parseInteger(text.substr(cross + 1));
  if (!width || !height || *width < 1 || *height < 1) return std::nullopt;
  return GridSize{*width, *height};
}

bool Rectangle::overlaps(const Rectangle& other) const {
  return std::ranges::all_of(
      kAxes, [&](int axis) { return origin[axis] < other.end(axis) && other.origin[axis] < end(axis); });
}

bool Rectangle::encloses(const Rectangle& other) const {
  return std::ranges::all_of(
      kAxes, [&](int axis) { return origin[axis] <= other.origin[axis] && other.end(axis) <= end(axis); });
}

Rectangle Rectangle::around(const Rectangle& other) const {
  Rectangle both;
  for (const int axis : kAxes) {
    both.origin[axis] = std::min(origin[axis], other.origin[axis]);
    both.size[axis] = std::max(end(axis), other.end(axis)) - both.origin[axis];
  }
  return both;
}

int64_t AxisLayout::extent(const Shape& shape) const {
  int64_t product = 1;
  for (const int dim : dims) product *= shape[dim];
  return product;
}

Interval AxisLayout::held(const Shape& shape, int64_t peCount, Interval pes) const {
  if (!isSplit()) return {0, 1};
  const int64_t total = extent(shape) * spread;
  const Interval dealt = {runStart(total, peCount, pes.begin), runStart(total, peCount, pes.end)};
  if (dealt.empty()) return {};
  return {dealt.begin / spread, ceilDiv(dealt.end, spread)};
}

int64_t AxisLayout::longestHeld(const Shape& shape, int64_t peCount) const {
  const int64_t indices = extent(shape);
  if (peCount % indices == 0 || indices % peCount == 0) return ceilDiv(indices, peCount);
  // A run that starts in the middle of one index's share may end in the middle of another's.
  const int64_t longestRun = ceilDiv(indices * spread, peCount);
  return std::min(indices, ceilDiv(longestRun - 1, spread) + 1);
}

bool AxisLayout::covers(const AxisLayout& needed, const Shape& shape) const {
  if (partial) return false;
  if (!isSplit()) return true;
  return dims.size() <= needed.dims.size() && std::equal(dims.begin(), dims.end(), needed.dims.begin()) &&
         extent(shape) * spread == needed.extent(shape) * needed.spread;
}

bool Layout::covers(const Layout& needed, const Shape& shape) const {
  return rectangle == needed.rectangle && axes[kX].covers(needed.axes[kX], shape) &&
         axes[kY].covers(needed.axes[kY], shape);
}

Shape Layout::tileExtents(const Shape& shape) const {
  Shape extents;
  for (const int axis : kAxes) extents.push_back(axes[axis].longestHeld(shape, rectangle.size[axis]));
  for (const int dim : allDims(shape.size()))
    if (!splits(dim)) extents.push_back(shape[dim]);
  return extents;
}

std::string toString(const Layout& layout) {
  const Rectangle& rectangle = layout.rectangle;
  std::string text = fmt::format("{} at ({})", toString(rectangle.size), fmt::join(rectangle.origin, ", "));
  for (const int axis : kAxes) {
    const AxisLayout& along = layout.axes[axis];
    text += fmt::format(", {} {}", axis == kX ? 'x' : 'y', along.dims);
    if (along.spread != 1) text += fmt::format(" spread {}", along.spread);
    if (along.partial) text += *along.partial == Combine::Sum ? " partial sum" : " partial max";
  }
  return text;
}

Layout operandLayout(const Layout& placement, const Shape& extents, const Dims& subscripts) {
  return {placement.rectangle,
          {follow(placement.axes[kX], extents, subscripts), follow(placement.axes[kY], extents, subscripts)}};
}

Layout resultLayout(const Layout& placement, const Shape& extents, const Dims& subscripts, Combine combine) {
  Layout layout = operandLayout(placement, extents, subscripts);
  for (const int axis : kAxes)
    if (layout.axes[axis].dims.size() < placement.axes[axis].dims.size()) layout.axes[axis].partial = combine;
  return layout;
}

}  // namespace waferloom
