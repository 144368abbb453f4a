// From the programs' cycles to what a user plans with: the time of a step on so many systems, and what bounds it.
#pragma once

#include <string>

#include "ir/program/executable.h"
#include "ir/program/wafer.h"
#include "passes/cost/estimate.h"

namespace waferloom {

/// What a report says about a step beyond its executable.
struct StepShape {
  int64_t batchSize = 1;
  /// How often the program on the wafer runs for each run of those beside it.
  int64_t batches = 1;
  std::string precision = "float32";
  /// The systems that share each batch.
  int64_t wafers = 1;
  /// For a model of text.
  std::optional<int64_t> tokensPerSample;
  /// The steps that are left to run, where that is known.
  std::optional<int64_t> plannedSteps;
  /// The most that a setting could raise `batches` to.
  int64_t mostBatches = 1;

  int64_t samples() const { return batchSize * batches; }
};

/// All times are simulated.
struct StepEstimate {
  /// For each program, on the busiest wafer.
  std::vector<Estimate> programs;
  /// What one cycle of each adds to the step.
  std::vector<double> secondsPerCycle;

  /// What the time goes to. Transfers count only where compute waits for them.
  double computeSeconds = 0;
  double collectiveSeconds = 0;
  double streamSeconds = 0;
  double offWaferSeconds = 0;
  /// In a pipeline the first three are means over the stages' PEs, and this is their waiting for each other.
  double idleSeconds = 0;
  /// To sum the gradients of several wafers.
  double treeSeconds = 0;
  double fixedSeconds = 0;

  /// The part of the optimizer that runs beside the next step's first forward pass, and so is not counted above.
  double overlappedSeconds = 0;
  /// The time that the model's own products would take at the wafers' peak rate.
  double idealSeconds = 0;

  double seconds() const {
    return computeSeconds + collectiveSeconds + streamSeconds + offWaferSeconds + idleSeconds + treeSeconds +
           fixedSeconds;
  }
  double utilization() const { return idealSeconds / seconds(); }
  /// The largest of "compute", "fabric", "weight_stream", "fixed_cost" and "idle_stages".
  std::string_view bound() const;
};

StepEstimate estimateStep(const Executable& executable, const Wafer& wafer, const StepShape& shape);

}  // namespace waferloom
