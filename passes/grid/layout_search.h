// Finds a placement for each kernel of a dataflow graph, on one rectangle, so that the whole costs least.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "passes/grid/dataflow.h"
#include "passes/options.h"

namespace waferloom {

struct LayoutChoice {
  /// One for each node.
  std::vector<Layout> placements;
  /// Cycles without any overlap, plus penalties for the SRAM used.
  double cost = 0;
  /// For each node, how its placement beat the next best. The dataflow and the options must still be there.
  std::function<std::vector<std::string>()> explain;
};

/// `cyclesPerKeptByte` is what a stage pays for all that it holds through the ticks.
LayoutChoice searchLayouts(const Dataflow& dataflow, const Rectangle& rectangle, const CompileOptions& options,
                           double cyclesPerKeptByte = 0);

}  // namespace waferloom
