// Callbacks that watch the model.
#pragma once

#include "trainer/step/callback.h"

namespace waferloom {

/// Logs "KEY/GROUP" for each of the optimizer's settings named: the value that the step used.
class LogOptimizerParamGroup final : public Callback {
 public:
  explicit LogOptimizerParamGroup(std::vector<std::string> keys = {"lr"}) : keys_(std::move(keys)) {}
  void onAfterOptimizerStep(Trainer& trainer) override;

 private:
  std::vector<std::string> keys_;
};

/// Logs "loss_scale": the scale that the step used. The trainer adds it, as `Precision::logsLossScale` says.
class LogLossScale final : public Callback {
 public:
  void onBeforeOptimizerStep(Trainer& trainer) override;
};

/// Logs the L2 norms of the weights, of the unclipped gradients, and of each layer's gradients.
class ComputeNorm final : public Callback {
 public:
  void onBeforeOptimizerStep(Trainer& trainer) override;
};

/// Logs "sparsity/NAME/target" and "sparsity/NAME/actual" for each masked parameter: the share that is masked.
class LogSparsity final : public Callback {
 public:
  void onTrainBatchEnd(Trainer& trainer, const Tensors& outputs, const Tensors& batch) override;
};

/// Prints and logs the model's metrics after each validation.
class ModelEvalMetrics final : public Callback {
 public:
  void onValidateEnd(Trainer& trainer) override;
};

/// Prints how many parameters each module has, with repeated layers added up.
class CountParams final : public Callback {
 public:
  void setup(Trainer& trainer) override;
};

/// Writes the names, types and shapes of all state to `available_tensor_names.txt` among the run's artifacts.
class DumpAvailableTensorNames final : public Callback {
 public:
  void setup(Trainer& trainer) override;
};

/// Logs the minimum, mean and maximum of each tensor of the training batch.
class LogInputSummaries final : public Callback {
 public:
  void onTrainBatchEnd(Trainer& trainer, const Tensors& outputs, const Tensors& batch) override;
};

/// Stops the run at the first input, output or gradient that has a NaN, and names it.
class NaNChecker final : public Callback {
 public:
  void onAfterForward(Trainer& trainer, Tensors& outputs, const Tensors& batch) override;
  void onAfterBackward(Trainer& trainer, const Tensors& outputs) override;
};

}  // namespace waferloom
