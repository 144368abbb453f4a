#pragma once

#include <chrono>
#include <map>

#include "trainer/step/callback.h"

namespace waferloom {

/// Keeps the losses of a fit in the training step's report. A run that resumes in the same folder continues them.
class LossCurve final : public Callback {
 public:
  void onBeforeLoadCheckpoint(Trainer& trainer, const std::optional<std::filesystem::path>& path) override;
  void onFitStart(Trainer& trainer, DataLoader& /*training*/) override;
  void onFitPrepared(Trainer& trainer) override { save(trainer); }
  void onTrainBatchEnd(Trainer& trainer, const Tensors& /*outputs*/, const Tensors& /*batch*/) override;
  void onValidateEnd(Trainer& trainer) override;
  void onFitEnd(Trainer& trainer) override { finish(trainer); }
  void onFitException(Trainer& trainer, const std::exception& /*error*/) override { finish(trainer); }

 private:
  void save(const Trainer& trainer);
  void finish(const Trainer& trainer);

  /// For each pass, by the global step.
  std::map<std::string, std::map<int64_t, double>> losses_;
  bool isFitting_ = false;
  bool isFromElsewhere_ = false;
  int64_t recordedStep_ = 0;
  std::chrono::steady_clock::time_point savedAt_;
};

}  // namespace waferloom
