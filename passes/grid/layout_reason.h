// Says in words why the layout search preferred one placement to the next best.
#pragma once

#include <optional>
#include <string>

#include "ir/program/layout.h"

namespace waferloom {

/// What one round of a kernel costs the search, with its neighbours where they are and nothing overlapped.
struct PricedLayout {
  Layout placement;
  double computeCycles = 0;
  double streamCycles = 0;
  double movementCycles = 0;
  /// For the SRAM that its tiles take. It is weighed against cycles, but is no time.
  double sramPenalty = 0;
};

std::string explainLayout(const PricedLayout& chosen, const std::optional<PricedLayout>& runnerUp, int64_t candidates);

}  // namespace waferloom
