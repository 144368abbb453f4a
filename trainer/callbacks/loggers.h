#pragma once

#include <chrono>
#include <fstream>

#include "trainer/step/callback.h"

namespace waferloom {

/// Prints Model Zoo's progress lines, and on a terminal a bar beneath them.
class ProgressLogger final : public Logger {
 public:
  /// A line shows only what the trainer and the profilers hold.
  void logMetrics(const Scalars& /*metrics*/, int64_t /*step*/) override {}
  void flush() override;

  void onTrainBatchEnd(Trainer& trainer, const Tensors& outputs, const Tensors& batch) override;
  void onValidateBatchEnd(Trainer& trainer, const Tensors& outputs, const Tensors& batch) override;

 private:
  void drawBar(const Trainer& trainer, std::string_view label, int64_t done, int64_t total);

  std::chrono::steady_clock::time_point lastDrawn_;
};

/// Writes each metric as a scalar of a TensorBoard event file.
class TensorBoardLogger final : public Logger {
 public:
  /// By default, `events` in the model directory.
  explicit TensorBoardLogger(std::optional<std::filesystem::path> folder = {}) : folder_(std::move(folder)) {}

  void setup(Trainer& trainer) override;
  void onFitPrepared(Trainer& trainer) override;
  /// So that a folder that cannot be written stops the run before it has anything to lose.
  void onTrainStart(Trainer& trainer) override;
  void logMetrics(const Scalars& metrics, int64_t step) override;
  void flush() override;

 private:
  void openOnce();
  void append(int64_t step, const std::string& content);

  std::optional<std::filesystem::path> folder_;
  std::filesystem::path path_;
  std::ofstream file_;
  /// Set while the points that an earlier run logged from this step on are still to be withdrawn.
  std::optional<int64_t> restartStep_;
};

}  // namespace waferloom
