// When a trainer loads and saves. What a checkpoint holds is in training_state.h, and where it lies in
// checkpoint_folder.h.
#include <spdlog/spdlog.h>

#include "support/signals.h"
#include "trainer/callbacks/checkpoints.h"
#include "trainer/trainer.h"
#include "trainer/training_state.h"

namespace waferloom {
namespace {

/// A figure that is reported for a checkpoint must come from that checkpoint alone.
void requireOwnWeights(const std::filesystem::path& path, const Restored& restored,
                       const std::set<const c10::TensorImpl*>& loadedBefore) {
  if (restored.weights.empty())
    fail(Status::InvalidInput, "no 'model' is loaded from {}, so there is nothing to validate", path.string());
  if (!std::ranges::includes(restored.weights, loadedBefore))
    fail(Status::InvalidInput,
         "{} lacks tensors that a checkpoint before it has set, and would be scored with those; validate it by itself",
         path.string());
}

}  // namespace

void Trainer::load(const CheckpointPath& choice) {
  // Opening a checkpoint waits for a moment at which no other thread is inside libhdf5.
  if (training_ && !std::holds_alternative<std::nullopt_t>(choice)) training_->stopReadingAhead();
  std::optional<OpenCheckpoint> opened = options_.backend.goal == Goal::Run ? open(choice) : std::nullopt;
  hooks_(&Callback::onBeforeLoadCheckpoint, opened ? std::optional(opened->path) : std::nullopt);
  if (!opened) return;
  spdlog::info("Loading checkpoint {}", opened->path.string());
  State& state = opened->file.state;
  const size_t storedEntries = state.entries().size();
  hooks_(&Callback::preprocessCheckpoint, state);
  if (!isFitting_) training_.reset();
  Checkpointing checks = options_.checkpoint;
  if (find<LoadCheckpointStates>() != nullptr) checks.hasStrictVersion = false;
  Restored restored = restoreTrainingState(*opened, checks, *backend_, training_ ? &*training_ : nullptr);
  if (!isFitting_) requireOwnWeights(opened->path, restored, loadedWeights_);
  sparsifier_->restore(restored.sparsityStep, restored.weights);
  loadedWeights_.merge(restored.weights);
  progress_.globalStep = metricStep_ = restored.globalStep;
  const bool isOwn = checkpoints_.holds(opened->path) && (!isFitting_ || state.entries().size() == storedEntries);
  savedStep_ = isOwn ? std::optional(globalStep()) : std::nullopt;
  hooks_(&Callback::onLoadCheckpoint, state);
}

std::filesystem::path Trainer::saveCheckpoint() {
  if (!isFirstRank()) return {};
  spdlog::info("Saving checkpoint at step {}", globalStep());
  flushLoggers();
  sparsifier_->makeMissingMasks();
  State state = captureTrainingState(backend(), globalStep(), sparsityStep(), training_ ? &*training_ : nullptr);
  hooks_(&Callback::onSaveCheckpoint, state);
  hooks_(&Callback::postprocessCheckpoint, state);
  std::filesystem::path path = checkpoints_.save(state, globalStep());
  savedStep_ = globalStep();
  spdlog::info("Saved checkpoint {}", path.string());
  hooks_(&Callback::onAfterSaveCheckpoint, path);
  return path;
}

void Trainer::warnOfWorkAtRisk(const CheckpointPath& choice) const {
  if (options_.checkpoint.steps == 0) spdlog::info("checkpoint.steps is 0, so the trained weights will not be saved");
  if (const bool hasResumed = std::holds_alternative<Autoload>(choice) && savedStep_ == globalStep(); !hasResumed)
    checkpoints_.warnOfLaterThan(globalStep());
}

void Trainer::saveIfAskedInitially() {
  // A second one of the same step, perhaps without the optimizer, would hide the first from autoload.
  if (options_.checkpoint.savesInitial && savedStep_ != globalStep()) saveCheckpoint();
}

void Trainer::saveBeforeStopping() {
  const std::optional<int> signal = stopSignal_ ? stopSignal_ : StopSignals::received();
  if ((signal || options_.checkpoint.steps > 0) && savedStep_ != globalStep()) saveCheckpoint();
  // So that no rank reports a checkpoint that the first has failed to save.
  if (stopSignal_) ranks_->waitForAll("the last checkpoint");
  if (signal)
    throw Interrupted(*signal, fmt::format("stopped by {} after step {}, which is saved in {}",
                                           StopSignals::nameOf(*signal), globalStep(), checkpoints_.root().string()));
}

}  // namespace waferloom
