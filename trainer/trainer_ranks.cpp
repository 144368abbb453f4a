// What a trainer does to stay in step with those of the other ranks.
#include <nlohmann/json.hpp>

#include "support/signals.h"
#include "trainer/trainer.h"

namespace waferloom {
namespace {

Settings describeData(const DataLoader& loader) {
  Settings data = loader.settings();
  data.update({{"batch_size", loader.batchSize()}, {"position", loader.samplesStreamed()}});
  return data;
}

}  // namespace

void Trainer::requireSameRun(const std::vector<DataLoader>& validation) {
  if (!ranks_->areSeveral()) return;
  const TrainingLoop& loop = options_.loop;
  Settings run = {{"seed", backend().randomState().seed},
                  {"steps", {progress_.plan.startStep, progress_.plan.endStep}},
                  {"steps_between_validations", progress_.plan.stageSteps},
                  {"grad_accum_steps", loop.gradAccumSteps},
                  {"eval_steps", loop.evalSteps.value_or(0)}};
  if (isFitting_) run["train_dataloader"] = describeData(training_.value());
  for (const DataLoader& loader : validation) run["val_dataloaders"].push_back(describeData(loader));
  if (learner().canTrain())
    for (const ParameterGroup& group : learner().optimization().groups()) run["param_groups"].push_back(group.settings);
  ranks_->requireSame("run", run);
}

void Trainer::adoptStateOfFirstRank() {
  if (!ranks_->areSeveral()) return;
  std::vector<at::Tensor> views;
  for (const auto& [name, tensor] : learner().state()) views.push_back(backend().hostView(tensor));
  withBytesOf(views, std::bind_front(&Ranks::adoptState, ranks_));
}

std::optional<OpenCheckpoint> Trainer::open(const CheckpointPath& choice) {
  std::optional<OpenCheckpoint> opened;
  const std::vector<std::filesystem::path> paths = pathsOfFirstRank([&] {
    opened = checkpoints_.open(choice);
    return opened ? std::vector{absolute(opened->path)} : std::vector<std::filesystem::path>();
  });
  if (isFirstRank() || paths.empty()) return opened;
  if (std::error_code ignored; !exists(paths.front(), ignored))
    fail(Status::InvalidInput,
         "rank 0 loads {}, which rank {} cannot see; put it on a file system that all hosts share",
         paths.front().string(), ranks_->share().index);
  return checkpoints_.open(paths.front());
}

bool Trainer::isStopping() {
  if (!isFitting_) return false;
  // No signal that stops a run has a negative number.
  constexpr int kGoesOn = -2;
  constexpr int kIsAsked = -1;
  const int64_t reason =
      ranks_->highest("the end of a step", StopSignals::received().value_or(isStopRequested_ ? kIsAsked : kGoesOn));
  if (reason > kIsAsked) stopSignal_ = static_cast<int>(reason);
  return reason != kGoesOn;
}

}  // namespace waferloom
