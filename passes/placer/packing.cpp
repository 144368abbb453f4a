#include "passes/placer/packing.h"

#include <algorithm>

namespace waferloom::placer {
namespace {

/// The lowest number from 1 on for which `suffices` holds, or else `most`.
int leastThat(int most, const auto& suffices) {
  int low = 1;
  while (low < most)
    if (const int middle = (low + most) / 2; suffices(middle)) {
      most = middle;
    } else {
      low = middle + 1;
    }
  return most;
}

}  // namespace

std::span<const Slot> firstRowOf(std::span<const Slot> slots) {
  return {slots.begin(), std::ranges::find(slots.subspan(1), Joint::NewRow, &Slot::joint)};
}

std::span<const Slot> firstColumnOf(std::span<const Slot> slots) {
  size_t count = 1;
  while (count < slots.size() && slots[count].joint == Joint::Stacked) ++count;
  return slots.first(count);
}

Shape Packer::shapeOf(const Slot& slot, Side side, int bound) const {
  const ShapeSet& shapes = sizing_.of(slot.kernel);
  if (slot.pinned.empty()) return shapes.thinnest(side, bound);
  return shapes.thinnestOf(slot.pinned, side, bound).value_or(shapes.thinnest(side, bound));
}

int Packer::widthOf(std::span<const Slot> column, int rowHeight) const {
  if (column.size() == 1) {
    const Shape shape = shapeOf(column.front(), Side::Height, rowHeight);
    return shape.height <= rowHeight ? shape.width : problem_.width + 1;
  }
  return leastThat(problem_.width, [&](int width) {
    int height = 0;
    for (const Slot& slot : column) {
      const Shape shape = shapeOf(slot, Side::Width, width);
      if (height += shape.height; shape.width > width || height > rowHeight) return false;
    }
    return true;
  });
}

int Packer::leastHeightOf(std::span<const Slot> row) const {
  return leastThat(problem_.height, [&](int height) {
    int width = 0;
    for (std::span rest = row; !rest.empty() && width <= problem_.width;) {
      const std::span column = firstColumnOf(rest);
      width += widthOf(column, height);
      rest = rest.subspan(column.size());
    }
    return width <= problem_.width;
  });
}

std::pair<int, int> Packer::packColumn(std::span<const Slot> column, int rowHeight, int left, FloorPlan& plan) const {
  const bool isStack = column.size() > 1;
  const int bound = isStack ? widthOf(column, rowHeight) : rowHeight;
  int width = 0;
  int height = 0;
  for (const Slot& slot : column) {
    const Shape shape = shapeOf(slot, isStack ? Side::Width : Side::Height, bound);
    plan[slot.kernel] = {.variant = *shape.variant, .isRotated = shape.isRotated, .y = height};
    width = std::max(width, shape.width);
    height += shape.height;
  }
  for (const Slot& slot : column) {
    Spot& spot = plan[slot.kernel];
    spot.x = left + (width - spot.width()) / 2;
    spot.y = (column.front().goesUp ? height - spot.y - spot.height() : spot.y) - height / 2;
  }
  return {width, height};
}

int64_t Packer::pack(const Arrangement& slots, FloorPlan& plan) const {
  int64_t overflow = 0;
  int top = 0;
  bool goesLeft = false;
  std::optional<int> turn;
  for (std::span<const Slot> rest = slots; !rest.empty(); goesLeft = !goesLeft) {
    const std::span row = firstRowOf(rest);
    rest = rest.subspan(row.size());
    int width = 0;
    int height = 0;
    for (std::span columns = row; !columns.empty();) {
      const std::span column = firstColumnOf(columns);
      columns = columns.subspan(column.size());
      const auto [columnWidth, columnHeight] = packColumn(column, row.front().rowHeight, width, plan);
      width += columnWidth;
      height = std::max(height, columnHeight);
    }

    // A row starts below the end of the one before, as far as the edges let it.
    const auto leftOf = [&](const Spot& spot) { return goesLeft ? width - spot.x - spot.width() : spot.x; };
    const Spot& first = plan[row.front().kernel];
    const int room = std::max(0, problem_.width - width);
    const int shift = turn ? std::clamp(*turn - leftOf(first) - first.width() / 2, 0, room) : room;
    for (const Slot& slot : row) {
      Spot& spot = plan[slot.kernel];
      spot.x = shift + leftOf(spot);
      spot.y += top + height / 2;
    }
    const Spot& last = plan[row.back().kernel];
    turn = last.x + last.width() / 2;
    top += height;
    overflow += int64_t{std::max(0, width - problem_.width)} * height;
  }
  return overflow + int64_t{std::max(0, top - problem_.height)} * problem_.width;
}

}  // namespace waferloom::placer
