#include "support/trial_run.h"

#include <sys/mman.h>

#include <ctime>
#include <stdexcept>

#include "tests/helpers/scratch.h"

namespace waferloom::testing {
namespace {

constexpr std::chrono::seconds kPatience(1);

TEST(TrialRun, TellsACrashAndAHangFromLongWork) {
  EXPECT_EQ(trialRun(kPatience, [](const Heartbeat& /*unused*/) { std::abort(); }), TrialResult::Crashes);
  EXPECT_EQ(trialRun(kPatience, [](const Heartbeat& /*unused*/) { throw std::runtime_error("unforeseen"); }),
            TrialResult::Crashes);
  const auto workFor = [](double cpuSeconds, bool beats) {
    return trialRun(kPatience, [=](const Heartbeat& heartbeat) {
      while (static_cast<double>(std::clock()) < cpuSeconds * CLOCKS_PER_SEC)
        if (beats) heartbeat();
    });
  };
  EXPECT_EQ(workFor(1.3, /*beats=*/true), TrialResult::Harmless);
  EXPECT_EQ(workFor(30, /*beats=*/false), TrialResult::Hangs);
}

TEST(TrialRun, WorkThatLacksMemoryIsRefusedWithItsOwnError) {
  const auto taking = [](size_t mebibytes) {
    return trialRun(kPatience, [=](const Heartbeat& /*unused*/) {
      if (mmap(nullptr, mebibytes << 20, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED)
        fail(Status::Unsupported, "no room for {} MiB", mebibytes);
    });
  };
  EXPECT_EQ(taking(512), TrialResult::Harmless);
  EXPECT_THAT([&] { taking(1024); }, failsWith(Status::Unsupported, "no room for 1024 MiB"));
}

}  // namespace
}  // namespace waferloom::testing
