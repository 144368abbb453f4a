#pragma once

#include <chrono>
#include <cstdint>

namespace waferloom {

/// Logs, every few seconds of host time, how far the cycle engine has come.
class CycleProgress {
 public:
  using Clock = std::chrono::steady_clock;

  /// `expectedCycles` is for all runs to come; 0 if it is not known.
  explicit CycleProgress(double expectedCycles = 0, Clock::duration interval = std::chrono::seconds(5))
      : expectedCycles_(expectedCycles), interval_(interval) {}

  void startRun() { runStartedAt_ = Clock::now(); }
  /// The current run has reached this cycle.
  void reach(int64_t cycle);
  void endRun(int64_t cycles);

 private:
  double expectedCycles_;
  Clock::duration interval_;
  Clock::time_point runStartedAt_ = Clock::now();
  Clock::time_point reportedAt_ = Clock::now();
  /// Of the runs that have ended.
  int64_t earlierCycles_ = 0;
  std::chrono::duration<double> earlierTime_ = {};
};

}  // namespace waferloom
