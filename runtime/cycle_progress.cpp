#include "runtime/cycle_progress.h"

#include <spdlog/spdlog.h>

#include "support/text.h"

namespace waferloom {

void CycleProgress::reach(int64_t cycle) {
  if (Clock::now() - reportedAt_ < interval_) return;
  reportedAt_ = Clock::now();
  const auto cycles = static_cast<double>(earlierCycles_ + cycle);
  std::string line = fmt::format("Simulated {} cycles", withCommas(earlierCycles_ + cycle));
  if (cycles < expectedCycles_) line += fmt::format(" ({:.0f}%)", 100 * cycles / expectedCycles_);
  // Within a run some cycles cost the host a thousand times more than others, so only whole runs give a rate.
  if (cycles < expectedCycles_ && earlierCycles_ > cycle)
    line += fmt::format(
        "; about {} of host time to go",
        formatRoughly((expectedCycles_ - cycles) * earlierTime_.count() / static_cast<double>(earlierCycles_)));
  spdlog::info(line);
}

void CycleProgress::endRun(int64_t cycles) {
  earlierCycles_ += cycles;
  earlierTime_ += Clock::now() - runStartedAt_;
  reach(0);
}

}  // namespace waferloom
