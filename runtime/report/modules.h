#pragma once

#include "runtime/report/memory.h"

namespace waferloom {

/// The report's `modules`: a row for each, with repeated layers folded, and one for the optimizer.
class ModuleTable {
 public:
  ModuleTable(const Listing& listing, const MemoryPlan& memory);

  int rowOf(const Listed& listed) const;
  /// `secondsPerCycle` says, for each program, what a cycle of it adds to the step.
  Json toJson(std::span<const double> secondsPerCycle) const;

 private:
  const Listing& listing_;
  const MemoryPlan& memory_;
  std::vector<std::string> names_;
  /// By the module's own path.
  std::map<std::string, int> rows_;
};

}  // namespace waferloom
