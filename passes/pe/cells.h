#pragma once

#include <array>
#include <utility>
#include <vector>

#include "ir/program/layout.h"

namespace waferloom::pe {

/// A number for each node of an area. It is stored once for each cell, a rectangle that no cut crosses.
class Cells {
 public:
  /// One cell, with the number 0.
  explicit Cells(const Rectangle& area) : area_(area), rows_{{0}} {
    for (const int axis : kAxes) {
      stretches_[axis].resize(area.size[axis]);
      stretches_[axis].front() = {0, area.size[axis]};
    }
  }

  /// Cuts the whole area along the rectangle's edges. `onNewCell` is told the number that each new cell inherits.
  template <typename Notify>
  void cutAround(const Rectangle& rectangle, const Notify& onNewCell) {
    for (const int axis : kAxes)
      for (const int64_t edge : {rectangle.origin[axis], rectangle.end(axis)})
        cut(axis, edge - area_.origin[axis], onNewCell);
  }

  /// Visits the number of each cell in a rectangle that has been cut out, row by row.
  template <typename Visit>
  void forEach(const Rectangle& rectangle, const Visit& visit) {
    const auto [columns, rows] = std::array{offsetsOf(rectangle, kX), offsetsOf(rectangle, kY)};
    for (int64_t y = rows.begin; y < rows.end; y = stretches_[kY][y].end) {
      std::vector<int>& row = rows_[stretches_[kY][y].slot];
      for (int64_t x = columns.begin; x < columns.end; x = stretches_[kX][x].end) visit(row[stretches_[kX][x].slot]);
    }
  }

  /// The positions from each cut to the next.
  std::vector<Interval> intervals(int axis) const {
    std::vector<Interval> intervals;
    for (int64_t begin = 0; begin < area_.size[axis]; begin = stretches_[axis][begin].end)
      intervals.push_back({area_.origin[axis] + begin, area_.origin[axis] + stretches_[axis][begin].end});
    return intervals;
  }

  int at(const Interval& columns, const Interval& rows) const {
    return rows_[stretches_[kY][rows.begin - area_.origin[kY]].slot]
                [stretches_[kX][columns.begin - area_.origin[kX]].slot];
  }

 private:
  /// Kept at the offset where it begins. Elsewhere `end` is 0.
  struct Stretch {
    size_t slot = 0;
    int64_t end = 0;
  };

  Interval offsetsOf(const Rectangle& rectangle, int axis) const {
    return {rectangle.origin[axis] - area_.origin[axis], rectangle.end(axis) - area_.origin[axis]};
  }

  template <typename Notify>
  void cut(int axis, int64_t offset, const Notify& onNewCell) {
    std::vector<Stretch>& stretches = stretches_[axis];
    if (offset == std::ssize(stretches) || stretches[offset].end > 0) return;
    int64_t begin = offset;
    while (stretches[begin].end == 0) --begin;
    const size_t slot = stretches[begin].slot;
    stretches[offset] = {axis == kX ? rows_.front().size() : rows_.size(), std::exchange(stretches[begin].end, offset)};
    if (axis == kX) {
      for (std::vector<int>& row : rows_) onNewCell(row.emplace_back(row[slot]));
    } else {
      for (const int number : rows_.emplace_back(rows_[slot])) onNewCell(number);
    }
  }

  Rectangle area_;
  std::array<std::vector<Stretch>, 2> stretches_;
  /// By slot, and so not in the order of their positions.
  std::vector<std::vector<int>> rows_;
};

}  // namespace waferloom::pe
