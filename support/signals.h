#pragma once

#include <array>
#include <csignal>
#include <optional>

#include "support/error.h"

namespace waferloom {

/// While it lives, SIGINT, SIGTERM and SIGHUP only ask the process to stop. One of the first two, a second or more
/// later, stops it at once. Under `nohup`, SIGHUP stays ignored.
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
  static const char* nameOf(int signal);

 private:
  static constexpr std::array kSignals = {SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGXFSZ};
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
