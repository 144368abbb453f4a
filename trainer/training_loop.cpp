#include "trainer/training_loop.h"

#include <spdlog/spdlog.h>

#include <cmath>
#include <limits>

#include "support/error.h"

namespace waferloom {

std::optional<std::string> TrainingLoop::mistake() const {
  constexpr int64_t kLargestCount = std::numeric_limits<int32_t>::max();
  for (const auto& [name, count] :
       {std::pair("num_steps", numSteps), std::pair("max_steps", maxSteps), std::pair("num_epochs", numEpochs),
        std::pair("steps_per_epoch", stepsPerEpoch), std::pair("eval_steps", evalSteps),
        std::pair("grad_accum_steps", std::optional(gradAccumSteps))})
    if (count && (*count < 1 || *count > kLargestCount))
      return fmt::format("{} must be from 1 to {}, not {}", name, kLargestCount, *count);
  if (numSteps && numEpochs) return "give num_steps or num_epochs, not both";
  const auto* share = std::get_if<double>(&evalFrequency);
  if (const bool isValid = share != nullptr ? *share >= 0 && *share <= 1 : std::get<int64_t>(evalFrequency) >= 0;
      !isValid)
    return "eval_frequency is a whole number of steps, or a fraction from 0.0 to 1.0";
  return std::nullopt;
}

RunPlan TrainingLoop::plan(int64_t startStep, int64_t batchesPerEpoch, bool hasValidationData) const {
  const int64_t epochBatches = stepsPerEpoch.value_or(batchesPerEpoch);
  if (epochBatches > batchesPerEpoch)
    fail(Status::InvalidInput, "steps_per_epoch is {}, but the training data has only {} batches", epochBatches,
         batchesPerEpoch);
  if (gradAccumSteps > epochBatches)
    fail(Status::InvalidInput, "grad_accum_steps is {}, but an epoch has only {} batches", gradAccumSteps,
         epochBatches);
  if (maxSteps && startStep >= *maxSteps)
    fail(Status::InvalidInput,
         "the run is already at step {}, and max_steps is {}. Raise max_steps to go on; to start again, use a new "
         "model_dir, and checkpoint_root if that is set",
         startStep, *maxSteps);

  int64_t steps = numSteps.value_or(std::numeric_limits<int64_t>::max());
  if (countsEpochs()) steps = numEpochs.value_or(1) * (epochBatches / gradAccumSteps);
  if (maxSteps && steps > *maxSteps - startStep) {
    if (numSteps || numEpochs)
      spdlog::info("max_steps ends this run after {} of the {} steps that {} asks for", *maxSteps - startStep, steps,
                   numSteps ? "num_steps" : "num_epochs");
    steps = *maxSteps - startStep;
  }
  RunPlan plan = {startStep, startStep + steps, steps};
  if (!validates() || !hasValidationData) return plan;
  const auto* share = std::get_if<double>(&evalFrequency);
  plan.stageSteps = share != nullptr ? static_cast<int64_t>(std::ceil(*share * static_cast<double>(steps)))
                                     : std::min(steps, std::get<int64_t>(evalFrequency));
  return plan;
}

void Progress::startLoop(bool validates, std::string name, int64_t batches) {
  isValidating = validates;
  pass = std::move(name);
  loopBatches = batches;
  batchIndex = 0;
  loop = {};
  lastCount = std::chrono::steady_clock::now();
}

void Progress::countBatch(int64_t samples) {
  const auto now = std::chrono::steady_clock::now();
  const std::chrono::duration<double> elapsed = now - std::exchange(lastCount, now);
  for (Tally* tally : {&loop, isValidating ? &validation : &training}) {
    ++tally->batches;
    tally->samples += samples;
    tally->seconds += elapsed.count();
  }
}

}  // namespace waferloom
