#include "trainer/callbacks/loss_curve.h"

#include <spdlog/spdlog.h>

#include <nlohmann/json.hpp>
#include <ranges>

#include "trainer/trainer.h"

namespace waferloom {
namespace {

/// So that the page shows a run that is under way, and a run that is killed loses little of its curve.
constexpr std::chrono::seconds kTimeBetweenSaves{30};

std::filesystem::path trainingReportOf(const Trainer& trainer) {
  return reportPathOf(trainer.options().backend.modelDir, Backend::kTraining);
}

}  // namespace

void LossCurve::onBeforeLoadCheckpoint(Trainer& trainer, const std::optional<std::filesystem::path>& path) {
  if (path) isFromElsewhere_ = !trainer.checkpoints().holds(*path);
}

/// The compile that follows replaces the report.
void LossCurve::onFitStart(Trainer& trainer, DataLoader& /*training*/) {
  isFitting_ = true;
  recordedStep_ = trainer.globalStep();
  losses_.clear();
  // A compile between two runs keeps all that the second may continue.
  const bool keepsAll = trainer.options().backend.goal == Goal::Compile && !trainer.checkpoints().list().empty();
  if (std::exchange(isFromElsewhere_, false) || (recordedStep_ == 0 && !keepsAll)) return;
  try {
    const auto earlier = loadReport(trainingReportOf(trainer)).value("losses", nlohmann::ordered_json::object());
    for (const auto& [pass, curve] : earlier.items())
      for (size_t i = 0; i < curve.at("steps").size(); ++i)
        if (const int64_t step = curve.at("steps").at(i); keepsAll || step <= recordedStep_)
          losses_[pass][step] = curve.at("values").at(i);
  } catch (const std::exception& error) {
    spdlog::debug("The loss curve starts afresh: {}", error.what());
  }
}

void LossCurve::onTrainBatchEnd(Trainer& trainer, const Tensors& /*outputs*/, const Tensors& /*batch*/) {
  if (std::exchange(recordedStep_, trainer.globalStep()) == trainer.globalStep()) return;
  if (const double loss = trainer.progress().loss; std::isfinite(loss))
    losses_[Backend::kTraining][recordedStep_] = loss;
  if (std::chrono::steady_clock::now() - savedAt_ > kTimeBetweenSaves) save(trainer);
}

void LossCurve::onValidateEnd(Trainer& trainer) {
  const Progress& progress = trainer.progress();
  if (isFitting_ && std::isfinite(progress.loss)) losses_[progress.pass][progress.globalStep] = progress.loss;
}

void LossCurve::save(const Trainer& trainer) {
  if (losses_.contains(Backend::kTraining))
    amendReport(trainingReportOf(trainer), [&](nlohmann::ordered_json& report) {
      for (const auto& [pass, curve] : losses_) {
        const auto steps = std::views::keys(curve);
        const auto values = std::views::values(curve);
        report["losses"][pass] = {{"steps", std::vector(steps.begin(), steps.end())},
                                  {"values", std::vector(values.begin(), values.end())}};
      }
    });
  savedAt_ = std::chrono::steady_clock::now();
}

void LossCurve::finish(const Trainer& trainer) {
  if (std::exchange(isFitting_, false)) save(trainer);
}

}  // namespace waferloom
