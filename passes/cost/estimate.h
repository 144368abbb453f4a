// The simulated time of a whole program, from the costs of its instructions.
#pragma once

#include <optional>
#include <unordered_map>

#include "ir/program/executable.h"
#include "ir/program/wafer.h"
#include "passes/cost/reduce_cycles.h"

namespace waferloom {

/// What time goes to. Transfers count only where compute waits for them.
struct SpentCycles {
  double computeCycles = 0;
  double collectiveCycles = 0;
  double portCycles = 0;
  double offWaferCycles = 0;
  /// In a pipeline the others are means over the stages' PEs, and this is their waiting for each other.
  double idleCycles = 0;

  double total() const { return computeCycles + collectiveCycles + portCycles + offWaferCycles + idleCycles; }
  void add(const SpentCycles& other, double times = 1);
};

/// Over all its slices and rounds.
struct InstructionCost {
  /// The time that passes at it. That of an asynchronous movement mostly passes at its wait.
  SpentCycles spent;
  /// A kernel's, a movement's or a whole phase's own time, hidden or not. For a repeat with phases, from end to end.
  double ownCycles = 0;
  /// For a kernel: if all its PEs had equal shares, and no instruction had a set-up.
  double leastCycles = 0;
  /// For a movement: how long it takes up its link, and what it carries before any multicast.
  double linkCycles = 0;
  double wavelets = 0;
};

struct Estimate : SpentCycles {
  /// From the first instruction to the last, off-wafer work included.
  double cycles = 0;
  /// Until the first gradient leaves, which is about when the first forward pass ends.
  std::optional<double> forwardCycles;

  /// By `Origin::index`.
  std::unordered_map<int, InstructionCost> instructions;

  /// Adds the times of something that runs afterwards.
  void append(const Estimate& later);
};

struct EstimateOptions {
  /// By default each reduce takes the cheapest.
  std::optional<ReduceAlgorithm> algorithm;
  /// Among which the micro-batches are dealt out. The estimate is that of the busiest.
  int64_t wafers = 1;
};

Estimate estimate(const Program& program, const Wafer& wafer, const EstimateOptions& options = {});

}  // namespace waferloom
