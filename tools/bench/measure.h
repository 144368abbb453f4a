#pragma once

#include "simulator/cycle/engine.h"
#include "tools/bench/workload.h"

namespace waferloom::bench {

struct Measurement {
  std::string algorithm;
  GridSize grid = {1, 1};
  /// Simulated: counted by the cycle engine, or under the fast one the estimate.
  int64_t cycles = 0;
  std::optional<double> estimatedCycles;
  double lowerBoundCycles = 0;

  /// Only from the cycle engine.
  std::optional<CycleCounters> counters;
  /// The share of the cycles in which the average PE computed, and in which the busiest link carried wavelets.
  std::optional<double> computeUtilization;
  std::optional<double> linkUtilization;

  /// Absent if there is nothing to check against.
  std::optional<bool> isCorrect;
  /// Where the first wrong value is.
  std::string mismatch;

  /// Host time of the engine's run alone; and of everything, lowering and checking included, on the clock and summed
  /// over threads.
  double hostSeconds = 0;
  double totalHostSeconds = 0;
  double totalCpuSeconds = 0;
};

Measurement measure(const Workload& workload, const Wafer& wafer, const EngineOptions& options);

}  // namespace waferloom::bench
