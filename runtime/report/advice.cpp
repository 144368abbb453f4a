#include "runtime/report/advice.h"

#include <fmt/format.h>

namespace waferloom {
namespace {

constexpr const char* kMicroBatchFlag = "csx.performance.micro_batch_size";

Json adviceRow(const std::string& text, const Json& setting = {}, const Json& gain = {}, const Json& rate = {}) {
  return {{"text", text}, {"setting", setting}, {"gain", gain}, {"samples_per_second", rate}};
}

class Adviser {
 public:
  Adviser(const Executable& executable, const Wafer& wafer, const StepShape& shape, const StepEstimate& step)
      : executable_(executable),
        wafer_(wafer),
        shape_(shape),
        step_(step),
        microBatchSize_(executable.programs.front().microBatchSize().value_or(shape.batchSize)) {}

  Json advise() && {
    for (const Alternative& alternative : executable_.alternatives) offer(alternative);
    offerMoreWafers();
    offerLongerSteps();
    std::ranges::stable_sort(rows_, std::greater(), [](const Json& row) { return row["gain"].get<double>(); });
    offerExploring();
    return rows_;
  }

 private:
  void offer(const std::string& change, const std::string& setting, double samplesPerSecond, const std::string& price) {
    constexpr double kLeastGain = 0.02;
    const double gain = samplesPerSecond * step_.seconds() / static_cast<double>(shape_.samples()) - 1;
    if (gain < kLeastGain) return;
    const std::string faster =
        gain < 1 ? fmt::format("{:.0f}% faster", 100 * gain) : fmt::format("{:.1f} times as fast", 1 + gain);
    rows_.push_back(adviceRow(fmt::format("{}: {}, {}", change, faster, price), setting, gain, samplesPerSecond));
  }

  void offer(const std::string& change, const std::string& setting, const StepShape& other, const std::string& price) {
    offer(change, setting, static_cast<double>(other.samples()) / estimateStep(executable_, wafer_, other).seconds(),
          price);
  }

  /// Only the program on the wafer differs, and with its forward pass how much of the optimizer is hidden.
  void offer(const Alternative& other) {
    const double optimizerCycles = step_.programs.size() > 1 ? step_.programs.back().offWaferCycles : 0;
    const double seconds = step_.seconds() +
                           (other.estimatedCycles - step_.programs.front().cycles) * step_.secondsPerCycle.front() +
                           step_.overlappedSeconds - std::min(other.forwardCycles, optimizerCycles) / wafer_.clockHz;
    const std::string change =
        other.grid ? "grid " + toString(*other.grid) : fmt::format("micro-batch {}", other.microBatchSize);
    offer(change, other.grid ? "--" + change : fmt::format("{}: {}", kMicroBatchFlag, other.microBatchSize),
          static_cast<double>(shape_.samples()) / seconds,
          fmt::format("{:.0f}% of SRAM",
                      100 * static_cast<double>(other.peakSramBytes) / static_cast<double>(wafer_.usableSramBytes())));
  }

  void offerMoreWafers() {
    StepShape more = shape_;
    more.wafers *= 2;
    if (shape_.batchSize / more.wafers < microBatchSize_) return;
    offer(fmt::format("{} systems", more.wafers),
          fmt::format("--num_csx {}, {}: {}", more.wafers, kMicroBatchFlag, microBatchSize_), more,
          "on twice the hardware");
  }

  /// The optimizer and the fixed cost are paid once a step.
  void offerLongerSteps() {
    if (2 * shape_.batches > shape_.mostBatches) return;
    StepShape longer = shape_;
    longer.batches *= 2;
    offer(fmt::format("{} batches a step", longer.batches), fmt::format("grad_accum_steps: {}", longer.batches), longer,
          "with half as many updates for the same data");
  }

  void offerExploring() {
    constexpr double kShareWorthExploring = 0.1;
    const double waiting = (step_.collectiveSeconds + step_.streamSeconds) / step_.seconds();
    const bool hasTriedOthers =
        executable_.trials.size() > 1 ||
        std::ranges::any_of(executable_.alternatives, [](const Alternative& other) { return !other.grid; });
    if (hasTriedOthers || waiting < kShareWorthExploring || shape_.batchSize <= shape_.wafers ||
        !executable_.whyUnsplit.empty())
      return;
    rows_.push_back(
        adviceRow(fmt::format("price other micro-batches: {:.0f}% of the step goes to moving data", 100 * waiting),
                  fmt::format("{}: explore", kMicroBatchFlag)));
  }

  const Executable& executable_;
  const Wafer& wafer_;
  const StepShape& shape_;
  const StepEstimate& step_;
  int64_t microBatchSize_;
  std::vector<Json> rows_;
};

}  // namespace

Json advise(const Executable& executable, const Wafer& wafer, const StepShape& shape, const StepEstimate& step) {
  return Adviser(executable, wafer, shape, step).advise();
}

Json adviceToFit(const std::string& remedy) { return Json::array({adviceRow(remedy)}); }

}  // namespace waferloom
