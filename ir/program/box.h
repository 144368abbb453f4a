// Parts of tensors, and where they lie in host memory. Coordinates are always those of the whole tensor.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <vector>

#include "ir/program/executable.h"

namespace waferloom {

/// One interval for each dimension. Those beyond the tensor's rank are [0, 1).
struct Box {
  std::array<Interval, kMaxRank> ranges;

  static Box whole(const Shape& shape);
  /// The whole, cut to the slice if there is one.
  static Box sliced(const Shape& shape, const std::optional<Slice>& slice, int64_t iteration);

  int64_t volume() const {
    int64_t volume = 1;
    for (const Interval& range : ranges) volume *= std::max<int64_t>(0, range.size());
    return volume;
  }

  bool meets(const Box& other) const {
    for (int dim = 0; dim < kMaxRank; ++dim)
      if (std::max(ranges[dim].begin, other.ranges[dim].begin) >= std::min(ranges[dim].end, other.ranges[dim].end))
        return false;
    return true;
  }

  Box movedBy(const Offsets& offsets, int64_t times = 1) const {
    Box moved = *this;
    for (int dim = 0; dim < kMaxRank; ++dim) {
      moved.ranges[dim].begin += times * offsets[dim];
      moved.ranges[dim].end += times * offsets[dim];
    }
    return moved;
  }

  Box operator&(const Box& other) const {
    Box common;
    for (int dim = 0; dim < kMaxRank; ++dim) common.ranges[dim] = ranges[dim] & other.ranges[dim];
    return common;
  }
};

/// The few boxes that make up `run` of the flattened `dims`, in order. They are whole in every other dimension.
std::vector<Box> boxesOf(const Shape& shape, const Dims& dims, Interval run);

/// The element at coordinates i lies at address `origin + sum(i * strides)`. `origin` itself is outside any tile that
/// does not start at zero, which is why it is an integer.
struct View {
  int64_t origin = 0;
  std::array<int64_t, kMaxRank> strides = {};

  static View rowMajor(const Shape& shape, int64_t origin, int64_t elementBytes);
  /// The same tensor in the coordinates of an iteration space. It does not move along dimensions that it lacks.
  View under(const Dims& subscripts) const;
  /// The same tensor in the coordinates of a part that begins at `offsets`.
  View from(const Offsets& offsets) const;
};

inline int64_t addressOf(const void* pointer) { return std::bit_cast<int64_t>(pointer); }

template <typename Element>
Element* at(int64_t address) {
  return std::bit_cast<Element*>(address);
}

}  // namespace waferloom
