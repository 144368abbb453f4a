// The rows of a report's `kernels` and `movements`.
#pragma once

#include "runtime/report/modules.h"
#include "runtime/report/routes.h"

namespace waferloom {

struct InstructionRows {
  /// Fills in the layouts and routes that they use.
  InstructionRows(const Listing& listing, const MemoryPlan& memory, const ModuleTable& modules, LayoutTable& layouts,
                  RouteTable& routes);

  Json kernels = Json::array();
  Json movements = Json::array();
  /// Those of all kernels on the wafer, and of the products among them.
  std::vector<int> kernelLayouts;
  std::vector<int> productLayouts;
};

Json toJson(const Rectangle& rectangle);

}  // namespace waferloom
