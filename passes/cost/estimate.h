// The simulated time of a whole program, from the costs of its instructions.
#pragma once

#include <optional>
#include <unordered_map>

#include "ir/program/executable.h"
#include "ir/program/wafer.h"
#include "passes/cost/reduce_cycles.h"

namespace waferloom {

struct Estimate {
  /// From the first instruction to the last, off-wafer work included.
  double cycles = 0;

  /// What the time goes to. Streams count only where compute waits for them.
  double computeCycles = 0;
  double collectiveCycles = 0;
  double portCycles = 0;
  double offWaferCycles = 0;
  /// Until the first gradient leaves, which is about when the first forward pass ends.
  std::optional<double> forwardCycles;

  /// Each kernel's and movement's own cycles, over all its slices, by `Origin::index`.
  std::unordered_map<int, double> instructionCycles;

  /// Adds the times of something that runs afterwards.
  void append(const Estimate& later, int64_t runs = 1);
};

struct EstimateOptions {
  /// By default each reduce takes the cheapest.
  std::optional<ReduceAlgorithm> algorithm;
  /// Among which the micro-batches are dealt out. The estimate is that of the busiest.
  int64_t wafers = 1;
};

Estimate estimate(const Program& program, const Wafer& wafer, const EstimateOptions& options = {});

}  // namespace waferloom
