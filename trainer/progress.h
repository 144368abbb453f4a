#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

namespace waferloom {

/// Measures samples per second of host time, for Model Zoo's progress lines. Time while paused does not count.
class RateMeter {
 public:
  void resume() { lastTick_ = Clock::now(); }
  void add(int64_t samples);

  /// "Rate=... samples/sec, GlobalRate=... samples/sec", and on CSX "SimRate=...".
  std::string report(std::optional<double> simulatedRate);

  int64_t samples() const { return total_.samples; }
  double seconds() const { return total_.seconds; }

 private:
  using Clock = std::chrono::steady_clock;
  struct Tally {
    int64_t samples = 0;
    double seconds = 0;
    double rate() const { return static_cast<double>(samples) / seconds; }
  };

  Clock::time_point lastTick_ = Clock::now();
  Tally total_;
  Tally sinceReport_;
  std::optional<double> smoothedRate_;
};

}  // namespace waferloom
