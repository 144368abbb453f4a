// A coarse heat map of a report's rectangle, for the terminal and for SVG.
#pragma once

#include "ir/program/layout.h"
#include "runtime/report/json.h"

namespace waferloom {

struct FloorPlan {
  /// The share of a batch's time, without the fixed cost, in which a PE computes. For a plan that does not fit, the
  /// share of SRAM that it needs.
  FloorPlan(const Json& report, const GridSize& mostCells);

  GridSize wafer;
  Rectangle rectangle;
  std::string meaning;
  GridSize cells;
  /// Row by row; each is the mean of its PEs.
  std::vector<double> shares;

  double at(int64_t column, int64_t row) const { return shares[row * cells[kX] + column]; }
  /// For each cell along an axis, what its PEs hold under a row of `layouts`, relative to the fullest.
  std::vector<double> fullness(const Json& layout, int axis) const;
};

}  // namespace waferloom
