// Callbacks that measure speed: in host time, unless they say that it is simulated.
#pragma once

#include "trainer/step/callback.h"
#include "trainer/training_loop.h"

namespace waferloom {

/// Logs samples and steps per second, and gives the progress lines their rates.
class RateProfiler final : public Callback {
 public:
  struct Rates {
    /// Smoothed over the last few log steps.
    double recent = 0;
    double overall = 0;
  };

  void onFitPrepared(Trainer& /*trainer*/) override { training_ = {}; }
  void onTrainBatchEnd(Trainer& trainer, const Tensors& outputs, const Tensors& batch) override;
  void onValidateStart(Trainer& /*trainer*/, const DataLoader& /*loader*/) override { validation_ = {}; }
  void onValidateBatchEnd(Trainer& trainer, const Tensors& outputs, const Tensors& batch) override;

  /// In samples per second, as of the last log step.
  const Rates& rates(const Progress& progress) const { return (progress.isValidating ? validation_ : training_).rates; }

 private:
  struct Meter {
    Tally reported;
    Rates rates;

    void report(Trainer& trainer, const Tally& now, int64_t batchesPerStep);
  };

  Meter training_;
  Meter validation_;
};

/// Gives the progress lines their remaining times.
class DurationProfiler final : public Callback {
 public:
  struct Remaining {
    double loopSeconds = 0;
    double totalSeconds = 0;
    /// While validations are to come, and none has been timed.
    bool isLowerBound = false;
  };

  static Remaining remaining(const Trainer& trainer);
};

/// On CSX, logs the simulated samples per second, and the share of the wafer's peak that the products reach.
class FlopUtilization final : public Callback {
 public:
  void onTrainBatchEnd(Trainer& trainer, const Tensors& outputs, const Tensors& batch) override;
};

/// Writes what each loop did, and how fast, to a folder of its own under `executors` among the run's artifacts.
class SavePerformanceData final : public Callback {
 public:
  void onTrainEnd(Trainer& trainer) override { save(trainer); }
  void onValidateEnd(Trainer& trainer) override { save(trainer); }

 private:
  void save(Trainer& trainer);

  int64_t loops_ = 0;
};

/// Says at the end of `fit` how many samples were trained on.
class SamplesStreamedInfo final : public Callback {
 public:
  void onFitEnd(Trainer& trainer) override;
};

}  // namespace waferloom
