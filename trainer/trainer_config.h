// The sections of a Model Zoo config that concern the trainer. docs/configuration.md lists the keys.
#pragma once

#include "support/yaml.h"
#include "trainer/trainer.h"

namespace waferloom {

/// From `trainer.init`: all but the model, the callbacks and the loggers. Without `trains` the optimizer and the
/// schedulers are checked, if they are there, but left out.
TrainerOptions readTrainerOptions(YamlMap& init, bool trains);

/// A local folder to write to, which need not exist yet.
std::optional<std::filesystem::path> findFolder(YamlMap& section, const std::string& key);

/// `ckpt_path` or `ckpt_paths`: absent, null, or one or more paths.
std::vector<CheckpointPath> readCheckpointPaths(YamlMap& section, const std::string& key);

}  // namespace waferloom
