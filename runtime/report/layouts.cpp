#include "runtime/report/layouts.h"

#include <set>

namespace waferloom {

int LayoutTable::numberOf(const Layout& layout, const Shape& shape) {
  Shape splitExtents = shape;
  for (const int dim : allDims(shape.size()))
    if (!layout.splits(dim)) splitExtents[dim] = 1;
  const auto [known, isNew] = numbers_.try_emplace({layout, splitExtents}, entries_.size());
  if (!isNew) return known->second;
  Entry& entry = entries_.emplace_back(layout, shape);
  for (const int axis : kAxes) {
    const AxisLayout& split = layout.axes[axis];
    const int64_t peCount = layout.rectangle.size[axis];
    for (int64_t pe = 0; pe < (split.isSplit() ? peCount : 1); ++pe)
      if (!split.held(shape, peCount, {pe, pe + 1}).empty()) entry.workingLines[axis].push_back(pe);
  }
  return known->second;
}

int64_t LayoutTable::workingPes(int number) const {
  const auto& [columns, rows] = entries_[number].workingLines;
  return std::ssize(columns) * std::ssize(rows);
}

int64_t LayoutTable::workingPes(const std::vector<int>& numbers, const Rectangle& footprint) const {
  std::set<std::pair<Rectangle, std::array<std::vector<int64_t>, 2>>> distinct;
  for (const int number : std::set(numbers.begin(), numbers.end()))
    distinct.emplace(entries_[number].layout.rectangle, entries_[number].workingLines);
  std::vector<bool> isWorking(footprint.peCount());
  for (const auto& [rectangle, lines] : distinct)
    for (const int64_t y : lines[kY])
      for (const int64_t x : lines[kX]) isWorking[footprint.indexOf(rectangle, {x, y})] = true;
  return std::ranges::count(isWorking, true);
}

Json LayoutTable::toJson() const {
  Json rows = Json::array();
  for (const Entry& entry : entries_) {
    const auto along = [&](int axis) -> Json {
      const AxisLayout& split = entry.layout.axes[axis];
      const int64_t pes = entry.layout.rectangle.size[axis];
      return {{"first", entry.layout.rectangle.origin[axis]},
              {"pes", pes},
              {"dims", split.dims},
              {"extents", extentsOf(entry.shape, split.dims)},
              {"spread", split.spread},
              {"longest", split.longestHeld(entry.shape, pes)},
              {"partial", split.partial.has_value()}};
    };
    rows.push_back({{"x", along(kX)}, {"y", along(kY)}, {"busy_cycles", entry.busyCycles}});
  }
  return rows;
}

}  // namespace waferloom
