#include "passes/placer/moves.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace waferloom::placer {
namespace {

int startOfRow(const Arrangement& slots, int position) {
  while (slots[position].joint != Joint::NewRow) --position;
  return position;
}

/// The rows and stacks stay where they are.
void swapKernels(Slot& first, Slot& second) {
  std::swap(first.kernel, second.kernel);
  std::swap(first.pinned, second.pinned);
}

}  // namespace

Arrangement Mover::start(int rows) {
  Arrangement slots;
  const int64_t allArea = sizing_.leastArea();
  int64_t area = 0;
  int64_t row = -1;
  for (int kernel = 0; kernel < std::ssize(problem_.kernels); ++kernel) {
    const int64_t own = sizing_.of(kernel).leastArea();
    const int64_t previous = std::exchange(row, (area + own / 2) * rows / allArea);
    slots.push_back({.kernel = kernel, .joint = row != previous ? Joint::NewRow : Joint::Beside});
    area += own;
  }
  fitRows(slots);
  return slots;
}

void Mover::change(Arrangement& slots, const FloorPlan& plan) {
  const double shareOfPins = problem_.weights.adapter > 0 ? 0.6 : 0;
  const double draw = dice_.uniform();
  if (dice_.chance(shareOfPins)) {
    if (draw < 0.1) changeRowHeight(slots);
    pinSplit(slots, plan);
  } else if (draw < 0.15 || slots.size() == 1) {
    changeRowHeight(slots);
  } else if (draw < 0.3) {
    moveRowBreak(slots);
    fitRows(slots);
  } else {
    draw < 0.65 ? reorder(slots) : restack(slots);
    if (dice_.chance(0.1)) fitRows(slots);
  }
}

void Mover::reorder(Arrangement& slots) {
  const int count = static_cast<int>(slots.size());
  const int distance = dice_.step(dice_.chance(0.7) ? std::min(3, count - 1) : count - 1);
  int first = dice_.below(count - distance);
  int last = first + distance;
  switch (dice_.below(4)) {
    case 0:
      swapKernels(slots[first], slots[last]);
      break;
    case 1:
      while (first < last) swapKernels(slots[first++], slots[last--]);
      break;
    case 2:
      for (; first < last; ++first) swapKernels(slots[first], slots[first + 1]);
      break;
    default:
      for (; first < last; --last) swapKernels(slots[last], slots[last - 1]);
  }
}

void Mover::restack(Arrangement& slots) {
  const int count = static_cast<int>(slots.size());
  const int first = 1 + dice_.below(count - 1);
  const int end = std::min(count, first + (dice_.chance(0.6) ? 1 : dice_.step(count)));
  if (dice_.chance(0.5)) slots[first - 1].goesUp = !slots[first - 1].goesUp;
  if (dice_.chance(0.1)) return;
  const Joint joint = slots[first].joint == Joint::Stacked ? Joint::Beside : Joint::Stacked;
  for (int position = first; position < end; ++position)
    if (slots[position].joint != Joint::NewRow) slots[position].joint = joint;
  // Setting the next joint too lets a stack slide along the row.
  const int next = dice_.chance(0.5) ? end : first - 1;
  if (next < count && slots[next].joint != Joint::NewRow && dice_.chance(0.3))
    slots[next].joint = joint == Joint::Stacked ? Joint::Beside : Joint::Stacked;
}

void Mover::moveRowBreak(Arrangement& slots) {
  const int count = static_cast<int>(slots.size());
  const int position = 1 + dice_.below(count - 1);
  const int start = startOfRow(slots, position);
  if (start == 0 || dice_.chance(0.15)) {
    slots[position].joint = Joint::NewRow;
    return;
  }
  slots[start].joint = Joint::Beside;
  if (dice_.chance(0.85))
    slots[std::clamp(start + dice_.sign() * dice_.step(count), 1, count - 1)].joint = Joint::NewRow;
}

void Mover::changeRowHeight(Arrangement& slots) {
  const int change = dice_.sign() * dice_.step(std::max(1, problem_.height / 4));
  const int gaining = startOfRow(slots, dice_.below(std::ssize(slots)));
  const int losing = startOfRow(slots, dice_.below(std::ssize(slots)));
  const auto add = [&](int& height, int more) { height = std::clamp(height + more, 1, problem_.height); };
  add(slots[gaining].rowHeight, change);
  if (losing != gaining) add(slots[losing].rowHeight, -change);
}

void Mover::fitRows(Arrangement& slots) {
  const int flexible = startOfRow(slots, dice_.below(std::ssize(slots)));
  int left = problem_.height;
  for (int start = 0; start < std::ssize(slots);) {
    const std::span row = firstRowOf(std::span(slots).subspan(start));
    if (start != flexible) left -= slots[start].rowHeight = packer_.leastHeightOf(row);
    start += static_cast<int>(row.size());
  }
  slots[flexible].rowHeight = std::max(1, left);
}

std::span<Slot> Mover::someRun(Arrangement& slots, const FloorPlan& plan) {
  const int count = static_cast<int>(slots.size());
  const int middle = dice_.below(count);
  const auto extend = [&](int direction) {
    const bool followsSplit = dice_.chance(0.5);
    const auto isAlike = [&](int position) {
      return plan[slots[position].kernel].variant.split == plan[slots[middle].kernel].variant.split;
    };
    int position = followsSplit ? middle : std::clamp(middle + direction * (dice_.step(count) - 1), 0, count - 1);
    while (followsSplit && position + direction >= 0 && position + direction < count && isAlike(position + direction))
      position += direction;
    return position;
  };
  const int first = extend(-1);
  return std::span(slots).subspan(first, extend(1) - first + 1);
}

Split Mover::promisingSplit(std::span<const Slot> run, const Split& kept, int rowHeight) {
  constexpr int kMostDraws = 32;
  const int keptEntries = dice_.below(1 << kept.size());
  if (keptEntries == (1 << kept.size()) - 1) return kept;
  const std::array judges = {dice_.among(run).kernel, dice_.among(run).kernel};
  Split best = kept;
  int64_t leastWidth = std::numeric_limits<int64_t>::max();
  for (int draws = dice_.step(kMostDraws); draws > 0; --draws) {
    const ShapeSet& source = sizing_.of(judges[0]);
    Split split = dice_.chance(0.25)
                      ? source.thinnest(Side::Height, 1 + rowHeight - dice_.step(rowHeight)).variant->split
                      : dice_.among(source.variants()).split;
    for (size_t entry = 0; entry < split.size(); ++entry)
      if ((keptEntries >> entry & 1) != 0) split[entry] = kept[entry];
    int64_t width = 0;
    for (const int kernel : judges) {
      const ShapeSet& shapes = sizing_.of(kernel);
      const std::optional<Shape> shape = shapes.thinnestOf(shapes.withSplit(split), Side::Height, rowHeight);
      width += shape ? shape->width : problem_.width;
    }
    if (width < leastWidth) std::tie(best, leastWidth) = std::pair(split, width);
  }
  return best;
}

void Mover::pinSplit(Arrangement& slots, const FloorPlan& plan) {
  const std::span run = someRun(slots, plan);
  const int first = static_cast<int>(run.data() - slots.data());
  const std::array models = {std::max(0, first - 1), first + dice_.below(std::ssize(run)),
                             static_cast<int>(std::min(first + run.size(), slots.size() - 1))};
  Split split = plan[slots[dice_.among(models)].kernel].variant.split;
  const double draw = dice_.uniform();
  if (draw < 0.4) split = promisingSplit(run, split, slots[startOfRow(slots, models[1])].rowHeight);
  // A change of one entry leaves each kernel its other entries.
  const int entry = dice_.below(std::ssize(split));
  if (draw > 0.85) split[entry] += dice_.sign() * dice_.step(std::max(1, split[entry] / 2));
  for (Slot& slot : run) {
    Split own = split;
    if (draw > 0.7) (own = plan[slot.kernel].variant.split)[entry] = split[entry];
    slot.pinned = sizing_.of(slot.kernel).withSplit(own);
  }
}

}  // namespace waferloom::placer
