#pragma once

#include <CLI/CLI.hpp>

#include "support/error.h"
#include "zoo/data/preprocess.h"

namespace waferloom {

/// `data preprocess`.
class DataCommand {
 public:
  explicit DataCommand(CLI::App& app);
  DataCommand(const DataCommand&) = delete;
  DataCommand& operator=(const DataCommand&) = delete;

  bool isChosen() const { return command_->parsed(); }
  Status run() const;

 private:
  CLI::App* command_;
  zoo::Preprocessing job_;
};

}  // namespace waferloom
