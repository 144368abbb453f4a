#include "support/trial_run.h"

#include <gtest/gtest.h>

#include <ctime>
#include <stdexcept>

namespace waferloom::testing {
namespace {

constexpr std::chrono::seconds kPatience(1);

TEST(TrialRun, OnlyACrashOrAHangCounts) {
  EXPECT_EQ(trialRun(kPatience, [](const Heartbeat& /*unused*/) { std::abort(); }), TrialResult::Crashes);
  EXPECT_EQ(trialRun(kPatience, [](const Heartbeat& /*unused*/) { throw std::runtime_error("refused"); }),
            TrialResult::Harmless);
  const auto workFor = [](double cpuSeconds, bool beats) {
    return trialRun(kPatience, [=](const Heartbeat& heartbeat) {
      while (static_cast<double>(std::clock()) < cpuSeconds * CLOCKS_PER_SEC)
        if (beats) heartbeat();
    });
  };
  EXPECT_EQ(workFor(1.3, /*beats=*/true), TrialResult::Harmless);
  EXPECT_EQ(workFor(30, /*beats=*/false), TrialResult::Hangs);
}

}  // namespace
}  // namespace waferloom::testing
