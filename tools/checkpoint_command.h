#pragma once

#include <CLI/CLI.hpp>

#include "support/error.h"

namespace waferloom {

/// `checkpoint info`, `diff` and `export`.
class CheckpointCommand {
 public:
  explicit CheckpointCommand(CLI::App& app);
  CheckpointCommand(const CheckpointCommand&) = delete;
  CheckpointCommand& operator=(const CheckpointCommand&) = delete;

  bool isChosen() const { return command_->parsed(); }
  Status run() const;

 private:
  Status info() const;
  Status diff() const;
  Status exportWeights() const;

  CLI::App* command_;
  std::string path_;
  std::string otherPath_;
  std::vector<std::string> onlyKeys_;
  bool listsAll_ = false;
};

}  // namespace waferloom
