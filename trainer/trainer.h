#pragma once

#include "trainer/backend.h"
#include "trainer/data_loader.h"

namespace waferloom {

/// Model Zoo's `TrainingLoop`. The run is as long as the shortest of the limits given, or one epoch if none is.
struct TrainingLoop {
  std::optional<int64_t> maxSteps;
  std::optional<int64_t> numEpochs;
  std::optional<int64_t> stepsPerEpoch;
  /// Validate every so many steps, or else after each such fraction of the run. With neither, never.
  std::optional<int64_t> evalEverySteps;
  std::optional<double> evalEveryFraction = 1.0;
  /// By default, one pass.
  std::optional<int64_t> evalSteps;
  int64_t logSteps = 1;
};

class Callback {
 public:
  virtual ~Callback() = default;
  /// Before any step runs, so that whatever cannot compile is known at once.
  virtual void prepare(Backend& backend) = 0;
  virtual void onFitEnd(Backend& backend) = 0;
};

class Trainer {
 public:
  Trainer(const Recipe& recipe, const BackendOptions& options, const TrainingLoop& loop,
          std::vector<std::shared_ptr<Callback>> callbacks = {});

  /// Under a goal short of `Goal::Run`, it stops once every step is prepared.
  void fit(DataLoader training, const std::vector<DataLoader>& validation = {});

 private:
  int64_t totalSteps(const DataLoader& training) const;
  int64_t stepsBetweenValidations(int64_t totalSteps) const;
  void prepare(const DataLoader& training, const std::vector<DataLoader>& validation);
  void validate(const std::string& pass, DataLoader loader, int64_t globalStep);

  BackendOptions options_;
  TrainingLoop loop_;
  std::vector<std::shared_ptr<Callback>> callbacks_;
  std::unique_ptr<Backend> backend_;
};

}  // namespace waferloom
