#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>

#include "support/arithmetic.h"

namespace waferloom {

/// The steps of one call of `fit`, in stages, after each of which it validates.
struct RunPlan {
  /// The global step before the first, and after the last.
  int64_t startStep = 0;
  int64_t endStep = 0;
  int64_t stageSteps = 1;

  int64_t steps() const { return endStep - startStep; }
  int64_t stageCount() const { return ceilDiv(steps(), stageSteps); }
  int64_t endOfStage(int64_t stage) const { return std::min(endStep, startStep + (stage + 1) * stageSteps); }
  /// For what happens every `interval` steps of this run, and at its end.
  bool isDue(int64_t step, int64_t interval) const { return (step - startStep) % interval == 0 || step == endStep; }
};

/// Model Zoo's `TrainingLoop`. The run is as long as the shortest of the limits given, or one epoch if none is.
struct TrainingLoop {
  /// Further steps, after any checkpoint's.
  std::optional<int64_t> numSteps;
  /// The global step at which to stop.
  std::optional<int64_t> maxSteps;
  std::optional<int64_t> numEpochs;
  /// In batches. By default, all that the data has.
  std::optional<int64_t> stepsPerEpoch;
  /// A whole number counts steps, and a fraction is a share of the run, so 1 and 1.0 differ. 0 is never.
  std::variant<int64_t, double> evalFrequency = 1.0;
  /// Batches for each validation. By default, one pass.
  std::optional<int64_t> evalSteps;
  /// Batches for each step.
  int64_t gradAccumSteps = 1;

  bool validates() const {
    return std::visit([](auto frequency) { return frequency > 0; }, evalFrequency);
  }
  bool countsEpochs() const { return numEpochs || (!numSteps && !maxSteps); }
  /// What is wrong with these settings, if anything.
  std::optional<std::string> mistake() const;
  RunPlan plan(int64_t startStep, int64_t batchesPerEpoch, bool hasValidationData) const;
};

/// Work done, in host time.
struct Tally {
  int64_t batches = 0;
  int64_t samples = 0;
  double seconds = 0;
};

/// Where a trainer stands, for its callbacks.
struct Progress {
  /// Updates done, those skipped for overflow included.
  int64_t globalStep = 0;
  RunPlan plan;
  int64_t stage = 0;

  /// The present loop: a stage of training, or a pass over one validation loader. `pass` is its name in the backend.
  bool isValidating = false;
  std::string pass;
  int64_t loopBatches = 0;
  /// From 0 in each loop.
  int64_t batchIndex = 0;
  /// The mean over the batches so far of this step, or of this validation.
  double loss = 0;
  /// Whether metrics reach the loggers now. Of a step's batches, at most the last is one.
  bool isLogStep = true;

  // Of the present loop, and of all loops of either kind in this call of the trainer.
  Tally loop;
  Tally training;
  Tally validation;
  int64_t plannedValidationBatches = 0;

  void startLoop(bool validates, std::string name, int64_t batches);
  /// With the time since the batch before, or since the start of the loop.
  void countBatch(int64_t samples);

  std::chrono::steady_clock::time_point lastCount;
};

}  // namespace waferloom
