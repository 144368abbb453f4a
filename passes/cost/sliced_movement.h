// What a movement costs in one iteration of its loop, where one slice's latency can hide behind the next.
#pragma once

#include "passes/cost/cycles.h"

namespace waferloom {

struct SliceCost {
  /// Combining partial results, which holds the PEs up even if the rest is asynchronous.
  double blockingCycles = 0;
  /// Until the link is free for the next movement, and from then until the last element has arrived.
  double busyCycles = 0;
  double flightCycles = 0;
  /// What receiving takes from a kernel that runs meanwhile.
  double datapathCycles = 0;
  /// Before any multicast.
  double wavelets = 0;

  double total() const { return blockingCycles + busyCycles + flightCycles; }
};

/// `loop` is null outside loops. The program has so many `ports`. Absent for a slice past the last.
std::optional<SliceCost> sliceCost(const Wafer& wafer, const Program& program, const Movement& movement,
                                   const Loop* loop, int64_t iteration, std::optional<ReduceAlgorithm> algorithm,
                                   int64_t ports);

/// Whether a spill sums each column in a chain that stays full from one slice to the next, so that the length of the
/// column is paid once. That takes a long loop in which nothing else ties the rows together.
bool spillsThroughAChain(const Program& program, const Movement& movement, const Loop* loop);

}  // namespace waferloom
