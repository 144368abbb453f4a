#include "trainer/callbacks/profilers.h"

#include <spdlog/spdlog.h>

#include "trainer/trainer.h"

namespace waferloom {
namespace {

double secondsFor(int64_t batches, const Tally& timed) {
  return timed.batches == 0 ? 0 : timed.seconds * static_cast<double>(batches) / static_cast<double>(timed.batches);
}

}  // namespace

void RateProfiler::Meter::report(Trainer& trainer, const Tally& now, int64_t batchesPerStep) {
  constexpr double kWeightOfLatest = 0.6;
  if (!trainer.progress().isLogStep) return;
  const double latest = static_cast<double>(now.samples - reported.samples) / (now.seconds - reported.seconds);
  rates.recent = reported.batches == 0 ? latest : kWeightOfLatest * latest + (1 - kWeightOfLatest) * rates.recent;
  rates.overall = static_cast<double>(now.samples) / now.seconds;
  reported = now;
  trainer.logMetrics({{"local_samples_per_sec", rates.recent},
                      {"avg_samples_per_sec", rates.overall},
                      {"avg_steps_per_sec", 1 / secondsFor(batchesPerStep, now)}});
}

void RateProfiler::onTrainBatchEnd(Trainer& trainer, const Tensors& /*outputs*/, const Tensors& /*batch*/) {
  training_.report(trainer, trainer.progress().training, trainer.options().loop.gradAccumSteps);
}

void RateProfiler::onValidateBatchEnd(Trainer& trainer, const Tensors& /*outputs*/, const Tensors& /*batch*/) {
  validation_.report(trainer, trainer.progress().loop, 1);
}

DurationProfiler::Remaining DurationProfiler::remaining(const Trainer& trainer) {
  const Progress& progress = trainer.progress();
  const int64_t steps = std::max<int64_t>(0, progress.plan.endStep - progress.globalStep);
  const int64_t validationBatches =
      std::max<int64_t>(0, progress.plannedValidationBatches - progress.validation.batches);
  return {secondsFor(progress.loopBatches - progress.loop.batches,
                     progress.isValidating ? progress.loop : progress.training),
          secondsFor(steps * trainer.options().loop.gradAccumSteps, progress.training) +
              secondsFor(validationBatches, progress.validation),
          validationBatches > 0 && progress.validation.batches == 0};
}

void FlopUtilization::onTrainBatchEnd(Trainer& trainer, const Tensors& /*outputs*/, const Tensors& /*batch*/) {
  if (const std::optional<SimulatedSpeed> speed = trainer.backend().simulatedSpeed(Backend::kTraining))
    trainer.logMetrics({{"simulated/samples_per_sec", speed->samplesPerSecond},
                        {"simulated/flop_utilization", speed->flopUtilization}});
}

void SavePerformanceData::save(Trainer& trainer) {
  const Progress& progress = trainer.progress();
  const Tally& done = progress.loop;
  if (done.batches == 0 || !trainer.runFolder()) return;
  const std::filesystem::path executors = trainer.runFolder()->artifacts() / "executors";
  const std::filesystem::path folder = executors / fmt::format("{:06}", ++loops_);
  const Settings metadata = {
      {"version", 1},
      {"stage", progress.isValidating ? "validate" : "train"},
      {"num_steps", done.batches / (progress.isValidating ? 1 : trainer.options().loop.gradAccumSteps)},
      {"checkpoint_steps", progress.isValidating ? 0 : trainer.options().checkpoint.steps}};
  Settings performance = {{"version", 1},
                          {"total_samples", done.samples},
                          {"host_seconds", done.seconds},
                          {"host_samples_per_sec", static_cast<double>(done.samples) / done.seconds}};
  if (const std::optional<SimulatedSpeed> speed = trainer.backend().simulatedSpeed(progress.pass))
    performance.update({{"simulated_samples_per_sec", speed->samplesPerSecond},
                        {"simulated_flop_utilization", speed->flopUtilization}});
  // This comes before the checkpoint of a run that a signal stops, and must not cost it that.
  try {
    writeFile(folder / "metadata.json", metadata.dump(1) + "\n");
    writeFile(folder / "performance.json", performance.dump(1) + "\n");
    linkTo(folder, executors / "latest");
  } catch (const Error& error) {
    spdlog::warn("{}", error.what());
  }
}

void SamplesStreamedInfo::onFitEnd(Trainer& trainer) {
  const Tally& done = trainer.progress().training;
  spdlog::info("Processed {} training sample(s) in {:.3f} seconds.", done.samples, done.seconds);
}

}  // namespace waferloom
