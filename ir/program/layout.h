// How a tensor, or a kernel's iteration space, is spread over a rectangle of processing elements (PEs).
#pragma once

#include <algorithm>
#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace waferloom {

using Shape = std::vector<int64_t>;
/// Positions in a shape.
using Dims = std::vector<int>;

/// The most dimensions that a placed tensor or an iteration space may have.
inline constexpr int kMaxRank = 8;
/// Far above any real tensor, and low enough that no count of bytes overflows.
inline constexpr int64_t kMostElements = int64_t{1} << 48;

int64_t elementCount(const Shape& shape);
/// For a shape that nothing has checked yet: it cannot overflow, and a negative extent counts as 0.
double uncheckedElementCount(const Shape& shape);
/// The extents of `dims`, in their order.
Shape extentsOf(const Shape& shape, const Dims& dims);
/// 0, 1, ..., rank - 1.
Dims allDims(size_t rank);
/// Where `dim` stands in `dims`.
std::optional<int> positionOf(const Dims& dims, int dim);
inline bool contains(const Dims& dims, int dim) { return positionOf(dims, dim).has_value(); }
/// `dims` in their order, less those in `removed`.
Dims without(const Dims& dims, const Dims& removed);

/// Indices into the per-axis arrays below.
inline constexpr int kX = 0;
inline constexpr int kY = 1;
inline constexpr std::array<int, 2> kAxes = {kX, kY};

/// A width and a height, in PEs.
using GridSize = std::array<int64_t, 2>;
/// "7x5".
std::string toString(const GridSize& size);
std::optional<GridSize> parseGridSize(std::string_view text);

struct Rectangle {
  std::array<int64_t, 2> origin = {0, 0};
  GridSize size = {1, 1};

  int64_t peCount() const { return size[kX] * size[kY]; }
  int64_t end(int axis) const { return origin[axis] + size[axis]; }
  bool overlaps(const Rectangle& other) const;
  bool encloses(const Rectangle& other) const;
  /// The smallest rectangle that encloses both.
  Rectangle around(const Rectangle& other) const;
  /// Counting this rectangle's PEs row by row, the number of the one at `offset` within `inner`.
  int64_t indexOf(const Rectangle& inner, const std::array<int64_t, 2>& offset) const {
    return (inner.origin[kY] + offset[kY] - origin[kY]) * size[kX] + inner.origin[kX] + offset[kX] - origin[kX];
  }
  auto operator<=>(const Rectangle&) const = default;
};

/// Half-open.
struct Interval {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  bool empty() const { return end <= begin; }
  Interval operator&(const Interval& other) const { return {std::max(begin, other.begin), std::min(end, other.end)}; }
  /// The smallest interval that holds both.
  Interval around(const Interval& other) const {
    return empty() ? other : Interval{std::min(begin, other.begin), std::max(end, other.end)};
  }
  bool operator==(const Interval&) const = default;
};

enum class Combine : unsigned char { Sum, Max };

/// The layout along one axis of the rectangle.
///
/// `dims` are flattened, row-major, into one range that is dealt out in near-equal runs, so any extents go over any
/// number of PEs and neighbouring PEs always join into one run. With no `dims`, every PE holds everything.
///
/// With `spread` above one, each index counts as that many when dealing, and is held by every PE that gets a share of
/// it. That is how a tensor over (batch) follows a kernel that is split over (batch, sequence).
struct AxisLayout {
  Dims dims;
  int64_t spread = 1;
  /// Set if the PEs that hold an element each hold only a contribution to it.
  std::optional<Combine> partial;

  bool isSplit() const { return !dims.empty(); }
  /// The length of the flattened range.
  int64_t extent(const Shape& shape) const;
  /// The part of the flattened range that the PEs `pes`, out of `peCount`, hold between them.
  Interval held(const Shape& shape, int64_t peCount, Interval pes) const;
  /// No PE holds a longer part than this.
  int64_t longestHeld(const Shape& shape, int64_t peCount) const;
  /// Whether each PE holds, complete, all that it would under `needed`.
  bool covers(const AxisLayout& needed, const Shape& shape) const;

  auto operator<=>(const AxisLayout&) const = default;
};

struct Layout {
  Rectangle rectangle;
  std::array<AxisLayout, 2> axes;

  std::optional<Combine> partial() const { return axes[kX].partial ? axes[kX].partial : axes[kY].partial; }
  bool splits(int dim) const { return contains(axes[kX].dims, dim) || contains(axes[kY].dims, dim); }
  bool covers(const Layout& needed, const Shape& shape) const;
  /// The fullest PE's extents: one for each axis, then the dimensions that are not split.
  Shape tileExtents(const Shape& shape) const;

  auto operator<=>(const Layout&) const = default;
};

/// Whether a copy from one layout to the other travels along a single axis. Turning a corner would take a core.
inline bool keepsOneAxis(const Layout& from, const Layout& to) {
  return from.rectangle == to.rectangle && (from.axes[kX] == to.axes[kX] || from.axes[kY] == to.axes[kY]);
}

/// With x and y exchanged.
inline Layout transposed(const Layout& layout) {
  const auto& [origin, size] = layout.rectangle;
  return {{{origin[kY], origin[kX]}, {size[kY], size[kX]}}, {layout.axes[kY], layout.axes[kX]}};
}

/// "7x5 at (0, 0), x [2], y [0] spread 13 partial sum", as the grid dialect writes it.
std::string toString(const Layout& layout);

/// What each PE must hold of an operand, indexed by `subscripts`, to run its share of a kernel.
Layout operandLayout(const Layout& placement, const Shape& extents, const Dims& subscripts);
/// What each PE holds of a result afterwards: partial wherever a combined dimension was split.
Layout resultLayout(const Layout& placement, const Shape& extents, const Dims& subscripts, Combine combine);

}  // namespace waferloom
