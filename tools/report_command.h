#pragma once

#include <CLI/CLI.hpp>
#include <filesystem>
#include <optional>

#include "support/error.h"

namespace waferloom {

/// `report`.
class ReportCommand {
 public:
  explicit ReportCommand(CLI::App& app);
  ReportCommand(const ReportCommand&) = delete;
  ReportCommand& operator=(const ReportCommand&) = delete;

  bool isChosen() const { return command_->parsed(); }
  Status run() const;

 private:
  CLI::App* command_;
  std::string place_;
  std::optional<std::string> baseline_;
  std::optional<std::string> graph_;
  std::optional<std::string> svg_;
  std::optional<std::string> perfetto_;
  std::optional<std::string> csv_;
};

}  // namespace waferloom
