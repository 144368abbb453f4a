#include <spdlog/spdlog.h>

#include "trainer/callbacks/loggers.h"
#include "trainer/callbacks/profilers.h"
#include "trainer/trainer.h"

namespace waferloom {
namespace {

std::string formatRate(double rate) {
  return (rate < 1 ? fmt::format("{:.3g}", rate) : fmt::format("{:.2f}", rate)) + " samples/sec";
}

std::string formatClock(double seconds) {
  const auto whole = static_cast<int64_t>(std::ceil(seconds));
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

std::string_view deviceLabel(const Trainer& trainer) {
  return trainer.options().backend.device == DeviceKind::Csx ? "CSX" : "cpu";
}

/// The fields after the loss. Those without a value are left out.
std::string speedFields(Trainer& trainer) {
  std::string text;
  if (const auto* profiler = trainer.find<RateProfiler>()) {
    const RateProfiler::Rates& rates = profiler->rates(trainer.progress());
    text += fmt::format(", Rate={}, GlobalRate={}", formatRate(rates.recent), formatRate(rates.overall));
  }
  if (trainer.find<DurationProfiler>() != nullptr) {
    const DurationProfiler::Remaining left = DurationProfiler::remaining(trainer);
    text += fmt::format(", LoopTimeRemaining={}, TimeRemaining{}{}", formatClock(left.loopSeconds),
                        left.isLowerBound ? '>' : '=', formatClock(left.totalSeconds));
  }
  if (const std::optional<SimulatedSpeed> speed = trainer.backend().simulatedSpeed(trainer.progress().pass))
    text += ", SimRate=" + formatRate(speed->samplesPerSecond);
  return text;
}

}  // namespace

void ProgressLogger::flush() {
  showStatusLine("");
  lastDrawn_ = {};
}

void ProgressLogger::onTrainBatchEnd(Trainer& trainer, const Tensors& /*outputs*/, const Tensors& /*batch*/) {
  const Progress& progress = trainer.progress();
  if (progress.isLogStep)
    spdlog::info("| Train Device={}, Step={}, Loss={:.5f}{}", deviceLabel(trainer), progress.globalStep, progress.loss,
                 speedFields(trainer));
  drawBar(trainer, "Train", progress.globalStep, progress.plan.endStep);
}

void ProgressLogger::onValidateBatchEnd(Trainer& trainer, const Tensors& outputs, const Tensors& /*batch*/) {
  const Progress& progress = trainer.progress();
  const int64_t done = progress.batchIndex + 1;
  if (progress.isLogStep)
    spdlog::info("| Eval Device={}, GlobalStep={}, Batch={}, Loss={:.5f}{}", deviceLabel(trainer), progress.globalStep,
                 done, done == progress.loopBatches ? progress.loss : outputs.at("loss").item<double>(),
                 speedFields(trainer));
  drawBar(trainer, "Eval", done, progress.loopBatches);
}

void ProgressLogger::drawBar(const Trainer& trainer, std::string_view label, int64_t done, int64_t total) {
  constexpr int64_t kWidth = 24;
  const auto now = std::chrono::steady_clock::now();
  if (now - lastDrawn_ < std::chrono::milliseconds(100) && !trainer.progress().isLogStep) return;
  lastDrawn_ = now;
  showStatusLine(fmt::format("{} [{:-<{}}] {}/{}  loss {:.4f}  {} left", label, std::string(kWidth * done / total, '#'),
                             kWidth, done, total, trainer.progress().loss,
                             formatClock(DurationProfiler::remaining(trainer).totalSeconds)));
}

}  // namespace waferloom
