#pragma once

#include <map>

#include "ir/program/layout.h"
#include "runtime/report/json.h"

namespace waferloom {

/// The report's `layouts`: each distinct way in which a tensor or a kernel is dealt out, said once.
class LayoutTable {
 public:
  int numberOf(const Layout& layout, const Shape& shape);
  /// The PEs that have a share of their own. Those that only repeat a neighbour's work do not count.
  int64_t workingPes(int number) const;
  /// Those that work under any of these.
  int64_t workingPes(const std::vector<int>& numbers, const Rectangle& footprint) const;
  /// Counts the time of a kernel's fullest PE.
  void addBusyCycles(int number, double cycles) { entries_[number].busyCycles += cycles; }

  Json toJson() const;

 private:
  struct Entry {
    Layout layout;
    Shape shape;
    /// For each axis, from the rectangle's corner.
    std::array<std::vector<int64_t>, 2> workingLines;
    double busyCycles = 0;
  };

  std::vector<Entry> entries_;
  std::map<std::pair<Layout, Shape>, int> numbers_;
};

}  // namespace waferloom
