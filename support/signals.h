#pragma once

#include <array>
#include <csignal>
#include <optional>

#include "support/error.h"

namespace waferloom {

/// While it lives, SIGINT and SIGTERM only ask the process to stop. Asked again a second or more later, it stops at
/// once.
///
/// A closed pipe or a limit on file size then fails a write instead of killing: Ctrl-C also ends a `tee` that reads the
/// log.
class StopSignals {
 public:
  StopSignals();
  ~StopSignals();
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;

  static std::optional<int> received();

 private:
  static constexpr std::array kSignals = {SIGINT, SIGTERM, SIGPIPE, SIGXFSZ};
  std::array<struct sigaction, kSignals.size()> outerActions_ = {};
};

/// Ends a run that a signal has stopped, once its work is safe.
class Interrupted : public Error {
 public:
  Interrupted(int signal, const std::string& message) : Error(Status::RunFailed, message), signal_(signal) {}
  int signal() const { return signal_; }

 private:
  int signal_;
};

}  // namespace waferloom
