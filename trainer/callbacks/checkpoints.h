// Callbacks that shape what is saved and loaded.
#pragma once

#include <deque>

#include "trainer/step/callback.h"
#include "trainer/storage/state.h"

namespace waferloom {

/// Loads only these top-level entries. "model" alone starts fine-tuning at step 0 with a fresh optimizer.
class LoadCheckpointStates final : public Callback {
 public:
  explicit LoadCheckpointStates(std::vector<std::string> keys) : keys_(std::move(keys)) {}
  void onEnterFit(Trainer& /*trainer*/, ExitStack& /*stack*/) override { hasLoaded_ = false; }
  void preprocessCheckpoint(Trainer& trainer, State& state) override;
  void onFitStart(Trainer& trainer, DataLoader& training) override;

 private:
  std::vector<std::string> keys_;
  bool hasLoaded_ = false;
};

/// At every `interval`th save and the last, writes a second file with only these top-level entries.
class SaveCheckpointState final : public Callback {
 public:
  static constexpr const char* kDefaultName = "{checkpoint_states}_{ckpt_name}";

  explicit SaveCheckpointState(int64_t interval, std::vector<std::string> keys = {"model"},
                               std::string name = kDefaultName);
  void postprocessCheckpoint(Trainer& trainer, State& state) override;
  void onAfterSaveCheckpoint(Trainer& trainer, const std::filesystem::path& path) override;

 private:
  int64_t interval_;
  std::vector<std::string> keys_;
  std::string name_;
  int64_t saves_ = 0;
  State selected_;
};

/// Deletes the oldest checkpoints beyond `count`, of those that this trainer has saved.
class KeepNCheckpoints final : public Callback {
 public:
  explicit KeepNCheckpoints(int64_t count);
  void onAfterSaveCheckpoint(Trainer& trainer, const std::filesystem::path& path) override;

 private:
  int64_t count_;
  std::deque<std::filesystem::path> saved_;
};

/// Stores the run's config in each checkpoint, and warns if a loaded one was saved with other settings of the model.
class ModelZooParamsMetadata final : public Callback {
 public:
  explicit ModelZooParamsMetadata(Settings params) : params_(std::move(params)) {}
  void onLoadCheckpoint(Trainer& trainer, const State& state) override;
  void onSaveCheckpoint(Trainer& trainer, State& state) override;

 private:
  Settings params_;
};

/// Moves the training data on by `count` samples. Checkpoints record that, so a resumed run does not skip again.
class SkipSamples final : public Callback {
 public:
  explicit SkipSamples(int64_t count);
  void onEnterFit(Trainer& /*trainer*/, ExitStack& /*stack*/) override { skipped_ = 0; }
  void onLoadCheckpoint(Trainer& trainer, const State& state) override;
  void onFitStart(Trainer& trainer, DataLoader& training) override;
  void onSaveCheckpoint(Trainer& trainer, State& state) override;

 private:
  int64_t count_;
  int64_t skipped_ = 0;
};

}  // namespace waferloom
