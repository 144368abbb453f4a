// The loops. What happens around them is in trainer.cpp and trainer_checkpoints.cpp, and all else in callbacks.
#include <spdlog/spdlog.h>

#include "support/signals.h"
#include "trainer/trainer.h"

namespace waferloom {

void Trainer::fit(DataLoader training, const std::vector<DataLoader>& validation, const CheckpointPath& checkpoint) {
  training_ = std::move(training);
  ranks_->together([&] { notifyingOfErrors(&Callback::onFitException, [&] { runFit(validation, checkpoint); }); });
}

void Trainer::runFit(const std::vector<DataLoader>& validation, const CheckpointPath& checkpoint) {
  DataLoader& training = training_.value();
  ExitStack stack;
  stack.enter<FitScope>(*this);
  hooks_(&Callback::onEnterFit, stack);
  load(checkpoint);
  progress_.plan = options_.loop.plan(globalStep(), training.batchesPerEpoch(), !validation.empty());
  hooks_(&Callback::onFitStart, training);
  requireSameRun(validation);
  if (!prepareFit(validation)) return;
  if (isFirstRank()) warnOfWorkAtRisk(checkpoint);
  sparsifier_->makeMissingMasks();
  {
    const StopSignals signals;
    saveIfAskedInitially();
    for (progress_.stage = 0; progress_.stage < progress_.plan.stageCount() && !isStopping(); ++progress_.stage) {
      notifyingOfErrors(&Callback::onTrainException, [&] { trainStage(); });
      if (options_.loop.validates() && !isStopping()) validateEach(validation, {std::nullopt});
    }
    if (isStopping()) saveBeforeStopping();
  }
  hooks_(&Callback::onFitEnd);
}

void Trainer::trainStage() {
  const RunPlan& plan = progress_.plan;
  const int64_t endStep = plan.endOfStage(progress_.stage);
  spdlog::info("Starting train loop {} of {}, from global step {} to {} ({} steps)", progress_.stage + 1,
               plan.stageCount(), globalStep() + 1, endStep, endStep - globalStep());
  progress_.startLoop(/*validates=*/false, Backend::kTraining, (endStep - globalStep()) * options_.loop.gradAccumSteps);
  ExitStack stack;
  hooks_(&Callback::onEnterTrain, stack);
  hooks_(&Callback::onTrainStart);
  while (globalStep() < endStep && !isStopping()) {
    trainStep();
    if (options_.checkpoint.steps > 0 && plan.isDue(globalStep(), options_.checkpoint.steps)) saveCheckpoint();
  }
  endLoop(&Callback::onTrainEnd);
  if (globalStep() == endStep) spdlog::info("Training completed successfully!");
}

void Trainer::trainStep() {
  metricStep_ = globalStep() + 1;
  double lossSum = 0;
  bool updates = false;
  for (int64_t part = 1; !updates; ++part, ++progress_.batchIndex) {
    const Tensors batch = nextBatch(training_.value(), /*isBetweenSteps=*/part == 1);
    updates = part == options_.loop.gradAccumSteps || training_->hasClosedStep();
    progress_.isLogStep = updates && progress_.plan.isDue(metricStep_, options_.logging.logSteps);
    hooks_(&Callback::onTrainBatchStart, batch);
    const Tensors outputs = backend_->accumulate(batch);
    lossSum += outputs.at("loss").item<double>();
    progress_.loss = lossSum / static_cast<double>(part);
    requireFinite(progress_.loss);
    if (updates) {
      sparsifier_->update();
      ++progress_.globalStep;
    }
    progress_.countBatch(training_->batchSize());
    logMetrics({{"loss", progress_.loss}});
    hooks_(&Callback::onTrainBatchEnd, outputs, batch);
  }
}

void Trainer::validateEach(const std::vector<DataLoader>& loaders, const std::vector<CheckpointPath>& checkpoints) {
  ExitStack stack;
  hooks_(&Callback::onEnterValidateAll, stack);
  for (const CheckpointPath& checkpoint : checkpoints) {
    load(checkpoint);
    for (const DataLoader& loader : loaders)
      notifyingOfErrors(&Callback::onValidateException, [&] { validatePass(loader, std::nullopt); });
    if (isStopping()) return;
    hooks_(&Callback::runValidation,
           isFitting_ ? globalStep() == progress_.plan.endStep : &checkpoint == &checkpoints.back());
  }
}

void Trainer::validatePass(DataLoader loader, const CheckpointPath& checkpoint) {
  ExitStack stack;
  hooks_(&Callback::onEnterValidate, stack);
  load(checkpoint);
  sparsifier_->makeMissingMasks();
  // A validation's checkpoint has no optimizer, and must never be autoloaded in place of a run's.
  if (!isFitting_ && isUntrained() && checkpoints_.list().empty()) saveIfAskedInitially();
  const int64_t batches = startValidating(loader);
  hooks_(&Callback::onValidateStart, loader);
  double lossSum = 0;
  for (int64_t done = 1; done <= batches; ++done, ++progress_.batchIndex) {
    // A figure for a part of the data is not reported.
    if (isStopping() && stopSignal_) return;
    progress_.isLogStep = done % options_.logging.logSteps == 0 || done == batches;
    const Tensors batch = nextBatch(loader, /*isBetweenSteps=*/true);
    hooks_(&Callback::onValidateBatchStart, batch);
    const Tensors outputs = backend_->forward(progress_.pass, batch);
    const auto loss = outputs.at("loss").item<double>();
    requireFinite(loss);
    progress_.loss = (lossSum += loss) / static_cast<double>(done);
    progress_.countBatch(loader.batchSize());
    logMetrics({{"val_loss", loss}});
    hooks_(&Callback::onValidateBatchEnd, outputs, batch);
  }
  spdlog::info("Avg Eval Loss: {}", progress_.loss);
  logMetrics({{"loss", progress_.loss}});
  endLoop(&Callback::onValidateEnd);
  spdlog::info("Evaluation completed successfully!");
}

}  // namespace waferloom
