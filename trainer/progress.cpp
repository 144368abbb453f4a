#include "trainer/progress.h"

#include <fmt/format.h>

#include <utility>

namespace waferloom {
namespace {
std::string formatRate(double rate) {
  return (rate < 1 ? fmt::format("{:.3g}", rate) : fmt::format("{:.2f}", rate)) + " samples/sec";
}
}  // namespace

void RateMeter::add(int64_t samples) {
  const Clock::time_point now = Clock::now();
  const std::chrono::duration<double> elapsed = now - std::exchange(lastTick_, now);
  for (Tally* tally : {&total_, &sinceReport_}) {
    tally->samples += samples;
    tally->seconds += elapsed.count();
  }
}

std::string RateMeter::report(std::optional<double> simulatedRate) {
  constexpr double kWeightOfLatest = 0.6;
  const double latest = std::exchange(sinceReport_, {}).rate();
  const double smoothed = kWeightOfLatest * latest + (1 - kWeightOfLatest) * smoothedRate_.value_or(latest);
  smoothedRate_ = smoothed;
  std::string text = fmt::format("Rate={}, GlobalRate={}", formatRate(smoothed), formatRate(total_.rate()));
  if (simulatedRate) text += ", SimRate=" + formatRate(*simulatedRate);
  return text;
}

}  // namespace waferloom
