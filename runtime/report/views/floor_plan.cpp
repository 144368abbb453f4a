#include "runtime/report/views/floor_plan.h"

#include <fmt/format.h>

#include <stdexcept>

#include "runtime/report/views/reading.h"

namespace waferloom {
namespace {

/// Sizes from a file go into loops and divisions.
int64_t countAt(const Json& object, const char* key, int64_t lowest = 1, int64_t highest = 1 << 20) {
  const int64_t count = object.at(key);
  if (count < lowest || count > highest) throw std::out_of_range(fmt::format("'{}' is {}", key, count));
  return count;
}

}  // namespace

FloorPlan::FloorPlan(const Json& report, const GridSize& mostCells) {
  const Json& given = report.at("rectangle");
  wafer = {countAt(report.at("wafer"), "width"), countAt(report.at("wafer"), "height")};
  rectangle.origin = {countAt(given, "x", 0), countAt(given, "y", 0)};
  rectangle.size = {countAt(given, "width", 0), countAt(given, "height", 0)};
  for (const int axis : kAxes) cells[axis] = std::min(mostCells[axis], rectangle.size[axis]);

  const Json& layouts = report.at("layouts");
  std::vector<double> weights(layouts.size());
  double everywhere = 0;
  if (hasTimes(report)) {
    meaning = "kernels' share of a batch";
    const double cycles = report.at("programs").at(0).at("estimated_cycles");
    for (size_t i = 0; i < layouts.size(); ++i) weights[i] = layouts.at(i).at("busy_cycles").get<double>() / cycles;
  } else {
    meaning = "SRAM needed at the peak";
    const Json& sram = report.at("sram");
    const double limit = sram.at("limit_bytes_per_pe");
    everywhere = sram.at("code_bytes_per_pe").get<double>() / limit;
    for (const size_t number : sram.at("peak").at("tensors")) {
      const Json& tensor = report.at("tensors").at(number);
      weights.at(tensor.at("layout")) += tensor.at("bytes_per_pe").get<double>() / limit;
    }
  }
  shares.assign(cells[kX] * cells[kY], everywhere);
  for (size_t i = 0; i < weights.size(); ++i) {
    if (!(weights[i] > 0)) continue;
    const std::vector<double> columns = fullness(layouts.at(i), kX);
    auto share = shares.begin();
    for (const double row : fullness(layouts.at(i), kY))
      for (const double column : columns) *share++ += weights[i] * row * column;
  }
}

std::vector<double> FloorPlan::fullness(const Json& layout, int axis) const {
  const Json& along = layout.at(axis == kX ? "x" : "y");
  const Shape extents = along.at("extents");
  const AxisLayout split = {allDims(extents.size()), countAt(along, "spread", 1, kMostElements)};
  if (uncheckedElementCount(extents) * static_cast<double>(split.spread) > kMostElements)
    throw std::out_of_range("a layout has too many elements");
  const int64_t first = countAt(along, "first", 0);
  const int64_t pes = countAt(along, "pes");
  const auto longest = static_cast<double>(countAt(along, "longest", 1, kMostElements));

  std::vector<double> means(cells[axis]);
  for (int64_t cell = 0; cell < cells[axis]; ++cell) {
    const auto edge = [&](int64_t index) {
      return rectangle.origin[axis] - first + index * rectangle.size[axis] / cells[axis];
    };
    const Interval inCell = {edge(cell), edge(cell + 1)};
    const Interval holders = inCell & Interval{0, pes};
    for (int64_t pe = holders.begin; pe < holders.end; ++pe)
      means[cell] += static_cast<double>(split.held(extents, pes, {pe, pe + 1}).size());
    means[cell] /= longest * static_cast<double>(inCell.size());
  }
  return means;
}

}  // namespace waferloom
