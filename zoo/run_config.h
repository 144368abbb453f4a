#pragma once

#include "trainer/trainer.h"

namespace waferloom::zoo {

enum class Mode : unsigned char {
  Fit,
  /// `fit` without validation.
  Train,
  Validate,
  ValidateAll,
};

inline bool trains(Mode mode) { return mode == Mode::Fit || mode == Mode::Train; }

/// What a Model Zoo config says for one mode, with its model and data looked up by name.
struct RunConfig {
  Mode mode = Mode::Fit;
  Settings params;
  TrainerOptions trainer;
  std::optional<DataLoader> training;
  std::vector<DataLoader> validation;
  /// One, but for `Mode::ValidateAll`, where `Autoload` stands for all that the model directory has.
  std::vector<CheckpointPath> checkpoints;
};

/// From the `trainer:` layout. Checks every key that the mode reads, and opens the data.
RunConfig readRunConfig(const YamlValue& root, Mode mode);
/// The keys that lead to the mode's `ckpt_path`.
std::vector<std::string> checkpointPathKeys(Mode mode);

void execute(const RunConfig& run);

}  // namespace waferloom::zoo
