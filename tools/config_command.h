#pragma once

#include <CLI/CLI.hpp>

#include "support/error.h"

namespace waferloom {

/// `config validate`, `show`, `schema`, `list` and `pull`.
class ConfigCommand {
 public:
  explicit ConfigCommand(CLI::App& app);
  ConfigCommand(const ConfigCommand&) = delete;
  ConfigCommand& operator=(const ConfigCommand&) = delete;

  bool isChosen() const { return command_->parsed(); }
  Status run() const;

 private:
  void validate() const;
  void show() const;
  void pull() const;

  CLI::App* command_;
  std::vector<std::string> paths_;
  std::optional<std::string> model_;
  bool isMarkdown_ = false;
  std::string example_;
  std::string folder_ = ".";
};

}  // namespace waferloom
