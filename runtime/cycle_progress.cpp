#include "runtime/cycle_progress.h"

#include <spdlog/spdlog.h>

#include "support/text.h"

namespace waferloom {

void CycleProgress::reach(int64_t cycle) {
  const Clock::time_point now = Clock::now();
  const int64_t cycles = earlierCycles_ + cycle;
  if (now - reportedAt_ < interval_ || cycles == cyclesAtReport_) return;
  const std::chrono::duration<double> elapsed = now - std::exchange(reportedAt_, now);
  const double secondsPerCycle = elapsed.count() / static_cast<double>(cycles - std::exchange(cyclesAtReport_, cycles));
  const double cyclesLeft = expectedCycles_ - static_cast<double>(cycles);
  if (cyclesLeft <= 0) return spdlog::info("Simulated {} cycles", withCommas(cycles));
  spdlog::info("Simulated {} cycles ({:.0f}%); about {} of host time to go", withCommas(cycles),
               100 * static_cast<double>(cycles) / expectedCycles_, formatRoughly(cyclesLeft * secondsPerCycle));
}

void CycleProgress::endRun(int64_t cycles) {
  reach(cycles);
  earlierCycles_ += cycles;
}

}  // namespace waferloom
