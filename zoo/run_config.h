// From a config file and its flags to the runs that they ask for.
#pragma once

#include "zoo/phase_config.h"

namespace waferloom::zoo {

enum class Mode : unsigned char {
  Fit,
  /// `fit` without validation.
  Train,
  Validate,
  ValidateAll,
};

inline bool trains(Mode mode) { return mode == Mode::Fit || mode == Mode::Train; }
/// The section of `trainer` that a mode reads.
std::string sectionName(Mode mode);

struct Phase {
  PhaseConfig config;
  /// As it was typed, with the flags, under `trainer:`.
  Settings params;
};

struct RunConfig;

/// How a program with models or data of its own, as Python's `main`, takes part in a run.
struct Extension {
  std::function<YamlValue(const YamlValue& file, const YamlValue::Entries& flags)> adaptFile =
      [](const YamlValue& file, const YamlValue::Entries& /*flags*/) { return file; };
  /// Gets each phase in the `trainer:` layout, with the flags, just before it is read.
  std::function<YamlValue(const YamlValue& root)> adaptPhase = std::identity();
  std::function<void(RunConfig&)> amendRun = [](RunConfig& /*run*/) {};
};

/// Reads a file in either layout, with every section, and throws all its mistakes at once, with any in `earlier`. Each
/// flag has the name of the key of `runconfig` that it sets. It opens no data.
std::vector<Phase> readPhases(const YamlValue& file, const YamlValue::Entries& flags, Mode mode, Mistakes earlier = {},
                              const Extension& extension = {});

/// What one phase says for one mode, with its data open.
struct RunConfig {
  Mode mode = Mode::Fit;
  Settings params;
  TrainerOptions trainer;
  std::optional<DataLoader> training;
  std::vector<DataLoader> validation;
  /// One, but for `Mode::ValidateAll`, where `Autoload` stands for all that the model directory has.
  std::vector<CheckpointPath> checkpoints;
};

/// As many as the phase with the most wafers can use. They must all have the same config.
Ranks& joinRanks(const std::vector<Phase>& phases);

std::vector<RunConfig> planRuns(const std::vector<Phase>& phases, Mode mode);
/// In order. A phase that the model directory has already finished is passed over; the last, only if so asked.
void execute(const std::vector<RunConfig>& runs, bool skipsFinished = false);

/// Finds the mistakes that show only with the model built and any data that is there opened. It traces no step.
void rehearse(const std::vector<Phase>& phases);

}  // namespace waferloom::zoo
