#include "support/signals.h"

#include <atomic>
#include <chrono>

namespace waferloom {
namespace {

std::atomic<int> firstSignal = 0;
std::atomic<std::chrono::steady_clock::duration> firstSignalTime;

/// One key press can arrive twice, from the terminal and from a wrapper such as `timeout`.
void noteSignal(int signal) {
  if (signal == SIGPIPE || signal == SIGXFSZ) return;
  const auto now = std::chrono::steady_clock::now().time_since_epoch();
  if (firstSignal == 0) {
    firstSignalTime = now;
    firstSignal = signal;
  } else if (signal != SIGHUP && now - firstSignalTime.load() >= std::chrono::seconds(1)) {
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  }
}

}  // namespace

StopSignals::StopSignals() {
  struct sigaction action = {};
  action.sa_handler = noteSignal;
  action.sa_flags = SA_RESTART;
  for (size_t i = 0; i < kSignals.size(); ++i) {
    sigaction(kSignals[i], nullptr, &outerActions_[i]);
    if (kSignals[i] != SIGHUP || outerActions_[i].sa_handler != SIG_IGN) sigaction(kSignals[i], &action, nullptr);
  }
}

StopSignals::~StopSignals() {
  for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &outerActions_[i], nullptr);
  firstSignal = 0;
}

std::optional<int> StopSignals::received() {
  const int signal = firstSignal;
  return signal != 0 ? std::optional(signal) : std::nullopt;
}

const char* StopSignals::nameOf(int signal) {
  if (signal == SIGHUP) return "SIGHUP";
  return signal == SIGINT ? "SIGINT" : "SIGTERM";
}

}  // namespace waferloom
