// Finds a route and a turn for each transfer of a tick, so that no router has two of them in one turn.
#pragma once

#include <vector>

#include "ir/program/layout.h"

namespace waferloom {

struct StageTransfer {
  Rectangle source;
  Rectangle destination;
  /// With rows first, and with columns first. A route that it may not take is infinite.
  std::array<double, 2> cycles = {0, 0};
};

struct Booking {
  /// From 0.
  int64_t turn = 0;
  bool columnsFirst = false;
};

/// It takes as few turns as it can, and puts long transfers into the same ones.
std::vector<Booking> negotiateRoutes(const std::vector<StageTransfer>& transfers);

}  // namespace waferloom
