#pragma once

#include <CLI/CLI.hpp>

#include "zoo/run_config.h"

namespace waferloom {

/// Model Zoo's flags have underscores; dashes work too. Returns a status if the command ends here, after it has printed
/// its help or a mistake.
std::optional<Status> parseArguments(CLI::App& app, std::vector<std::string> arguments);

/// `fit`, `validate` and `validate_all`, as Model Zoo's `cszoo` has them, and `run`, as its `run.py`.
class TrainCommands {
 public:
  explicit TrainCommands(CLI::App& app);
  TrainCommands(const TrainCommands&) = delete;
  TrainCommands& operator=(const TrainCommands&) = delete;

  bool isChosen() const { return !command_.empty(); }
  Status run(const zoo::Extension& extension = {}) const;

 private:
  struct Flag;

  CLI::App& addCommand(CLI::App& app, const std::string& name, const std::string& summary, const std::string& example);
  void addRunOptions(CLI::App& command);
  void addFlag(CLI::App& command, const Flag& flag, const std::string& group);
  void checkDeviceFlags() const;

  std::string command_;
  std::string params_ = "configs/params.yaml";
  std::optional<std::string> mode_;
  bool skipsFinished_ = false;
  /// Only the flags that were typed, by the key of `runconfig` that each sets.
  YamlValue::Entries settings_;
};

}  // namespace waferloom
