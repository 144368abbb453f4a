// Every figure covers lowering, loading, simulating and checking the values. One and two threads take turns, so that a
// noisy machine slows both alike.
#include "tools/bench/speed.h"

#include <sys/resource.h>

#include "support/error.h"
#include "tools/bench/catalog.h"
#include "tools/bench/measure.h"

namespace waferloom::bench {
namespace {

constexpr int kSpeedRounds = 9;
constexpr double kTargetSpeedUp = 1.6;
constexpr double kWholeWaferSeconds = 10;
constexpr double kWholeWaferGibibytes = 2;

class SpeedTable {
 public:
  SpeedTable() {
    fmt::print("The cycle engine, in host time\n{:<62}{:>8}{:>16}{:>9}\n", "", "median", "range", "target");
  }

  enum Goal : unsigned char { AtLeast, AtMost };
  void add(const std::string& name, std::vector<double> values, Goal goal, double target) {
    std::ranges::sort(values);
    const double median = values[values.size() / 2];
    const bool isMet = goal == AtLeast ? median >= target : median <= target;
    fmt::print("{:<62}{:>8.2f}{:>16}{:>9}  {}\n", name, median,
               fmt::format("{:.2f} to {:.2f}", values.front(), values.back()),
               fmt::format("{} {}", goal == AtLeast ? ">=" : "<=", target), isMet ? "met" : "MISSED");
    std::fflush(stdout);
    allAreMet_ &= isMet;
  }

  bool allAreMet() const { return allAreMet_; }

 private:
  bool allAreMet_ = true;
};

Measurement measureChecked(const Request& request, int threads) {
  const Wafer wafer = loadWafer();
  Measurement result = measure(buildWorkload(request, wafer), wafer, {.kind = EngineKind::Cycle, .threads = threads});
  if (!result.mismatch.empty()) fail(Status::RunFailed, "{} gave a wrong value: {}", request.kernel, result.mismatch);
  return result;
}

void timeThroughput(SpeedTable& table, const std::string& name, const Request& request, double targetMillions) {
  std::vector<double> rates;
  std::vector<double> speedUps;
  for (int round = 0; round < kSpeedRounds; ++round) {
    const Measurement alone = measureChecked(request, 1);
    rates.push_back(static_cast<double>(alone.counters.value().waveletHops) / alone.totalCpuSeconds / 1e6);
    speedUps.push_back(alone.totalHostSeconds / measureChecked(request, 2).totalHostSeconds);
  }
  table.add(name + ": million hops per CPU second", rates, SpeedTable::AtLeast, targetMillions);
  table.add(name + ": two threads against one", speedUps, SpeedTable::AtLeast, kTargetSpeedUp);
}

void timeWholeWafer(SpeedTable& table) {
  std::vector<double> seconds(3);
  for (double& run : seconds) run = measureChecked({"allreduce", loadWafer().size, 16}, 2).totalHostSeconds;
  rusage usage = {};
  getrusage(RUSAGE_SELF, &usage);
  table.add("allreduce, 16 words, all of wse3: seconds on two threads", seconds, SpeedTable::AtMost,
            kWholeWaferSeconds);
  table.add("allreduce, 16 words, all of wse3: peak GiB", {static_cast<double>(usage.ru_maxrss) / (1 << 20)},
            SpeedTable::AtMost, kWholeWaferGibibytes);
}

}  // namespace

bool timeCycleEngine() {
  SpeedTable table;
  timeThroughput(table, "broadcast, 4,096 words, 64x64", {"broadcast", {64, 64}, 4096}, 40);
  timeThroughput(table, "chain allreduce, the same", {"allreduce", {64, 64}, 4096, {}, "chain"}, 12);
  timeWholeWafer(table);
  return table.allAreMet();
}

}  // namespace waferloom::bench
