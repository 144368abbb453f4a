#pragma once

#include <CLI/CLI.hpp>
#include <optional>

#include "support/error.h"

namespace waferloom {

/// `place`.
class PlaceCommand {
 public:
  explicit PlaceCommand(CLI::App& app);
  PlaceCommand(const PlaceCommand&) = delete;
  PlaceCommand& operator=(const PlaceCommand&) = delete;

  bool isChosen() const { return command_->parsed(); }
  Status run() const;

 private:
  CLI::App* command_;
  std::string graph_;
  std::optional<std::string> output_;
  std::optional<std::string> scored_;
  std::optional<std::string> svg_;
  std::optional<double> timeLimitSeconds_;
  std::optional<int64_t> iterations_;
  uint64_t seed_ = 0;
  std::optional<int> threads_;
  bool printsJson_ = false;
};

}  // namespace waferloom
