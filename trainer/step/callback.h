#pragma once

#include <exception>
#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include "trainer/step/tensors.h"

namespace waferloom {

class DataLoader;
class Scheduler;
class State;
class Trainer;

/// Keeps objects, such as guards, alive until a phase ends, and then destroys them in reverse order.
class ExitStack {
 public:
  ExitStack() = default;
  ~ExitStack() {
    while (!held_.empty()) held_.pop_back();
  }
  ExitStack(const ExitStack&) = delete;
  ExitStack& operator=(const ExitStack&) = delete;

  template <typename Guard, typename... Args>
  void enter(Args&&... args) {
    held_.push_back(std::make_shared<Guard>(std::forward<Args>(args)...));
  }

 private:
  std::vector<std::shared_ptr<void>> held_;
};

// NOLINTBEGIN(readability-named-parameter): these empty bodies use no argument.

/// Model Zoo's hooks, in the order in which they are called. What they would pass about the model, the optimizer and
/// the loop is a member of the trainer.
class Callback {
 public:
  virtual ~Callback() = default;

  /// Before the model exists.
  virtual void preSetup(Trainer&) {}
  virtual void setup(Trainer&) {}
  virtual void postSetup(Trainer&) {}

  virtual void onEnterFit(Trainer&, ExitStack&) {}
  /// Without a path if nothing is loaded. Then the next two are not called.
  virtual void onBeforeLoadCheckpoint(Trainer&, const std::optional<std::filesystem::path>&) {}
  virtual void preprocessCheckpoint(Trainer&, State&) {}
  virtual void onLoadCheckpoint(Trainer&, const State&) {}
  virtual void onFitStart(Trainer&, DataLoader& /*training*/) {}
  /// Ours: the steps of `fit` are compiled. A callback compiles passes of its own here.
  virtual void onFitPrepared(Trainer&) {}
  /// Ours: so are all the steps of this call, whether it trains or validates.
  virtual void onStepsPrepared(Trainer&) {}

  virtual void onEnterTrain(Trainer&, ExitStack&) {}
  virtual void onTrainStart(Trainer&) {}
  virtual void onTrainBatchStart(Trainer&, const Tensors& /*batch*/) {}

  // These are inside the step. On CSX they run once, while it is traced, on tensors without values: see
  // `Trainer::afterStep`. Those from the optimizer on run once for each update, not for each batch.
  virtual void onTrainStepStart(Trainer&, const Tensors& /*batch*/) {}
  virtual void onBeforeForward(Trainer&, Tensors& /*batch*/) {}
  virtual void onAfterForward(Trainer&, Tensors& /*outputs*/, const Tensors& /*batch*/) {}
  virtual void onBeforeBackward(Trainer&, const Tensors& /*outputs*/) {}
  virtual void onAfterBackward(Trainer&, const Tensors& /*outputs*/) {}
  /// The gradients are unscaled, and not yet clipped.
  virtual void onBeforeOptimizerStep(Trainer&) {}
  virtual void onAfterOptimizerStep(Trainer&) {}
  virtual void onBeforeOptimizerZeroGrad(Trainer&) {}
  virtual void onAfterOptimizerZeroGrad(Trainer&) {}
  virtual void onBeforeSchedulerStep(Trainer&, const Scheduler&) {}
  virtual void onAfterSchedulerStep(Trainer&, const Scheduler&) {}
  virtual void onTrainStepEnd(Trainer&) {}

  /// `outputs` are those of the model that are scalars.
  virtual void onTrainBatchEnd(Trainer&, const Tensors& /*outputs*/, const Tensors& /*batch*/) {}
  virtual void onSaveCheckpoint(Trainer&, State&) {}
  virtual void postprocessCheckpoint(Trainer&, State&) {}
  virtual void onAfterSaveCheckpoint(Trainer&, const std::filesystem::path&) {}
  virtual void onTrainEnd(Trainer&) {}

  virtual void onEnterValidateAll(Trainer&, ExitStack&) {}
  virtual void onEnterValidate(Trainer&, ExitStack&) {}
  virtual void onValidateStart(Trainer&, const DataLoader&) {}
  virtual void onValidateBatchStart(Trainer&, const Tensors& /*batch*/) {}
  // Inside the step, with the two forward hooks between them.
  virtual void onValidateStepStart(Trainer&, const Tensors& /*batch*/) {}
  virtual void onValidateStepEnd(Trainer&, const Tensors& /*outputs*/, const Tensors& /*batch*/) {}
  virtual void onValidateBatchEnd(Trainer&, const Tensors& /*outputs*/, const Tensors& /*batch*/) {}
  virtual void onValidateEnd(Trainer&) {}
  /// For a callback that validates in a way of its own, after the loaders have had their turn.
  virtual void runValidation(Trainer&, bool /*isLast*/) {}

  virtual void onFitEnd(Trainer&) {}

  // The exception goes on afterwards.
  virtual void onTrainException(Trainer&, const std::exception&) {}
  virtual void onValidateException(Trainer&, const std::exception&) {}
  virtual void onFitException(Trainer&, const std::exception&) {}

  /// When the trainer is destroyed. It must not throw.
  virtual void finalize(Trainer&) {}
};

// NOLINTEND(readability-named-parameter)

class Logger : public Callback {
 public:
  /// Called only on log steps.
  virtual void logMetrics(const Scalars& metrics, int64_t step) = 0;
  /// After each loop, and before each checkpoint.
  virtual void flush() {}
};

using Callbacks = std::vector<std::shared_ptr<Callback>>;
using Loggers = std::vector<std::shared_ptr<Logger>>;

/// Calls one hook of each callback in turn, as in `hooks(&Callback::onTrainEnd)`.
struct Hooks {
  Trainer* trainer = nullptr;
  Callbacks callbacks;

  template <typename Hook, typename... Args>
  void operator()(Hook hook, Args&&... args) const {
    for (const std::shared_ptr<Callback>& callback : callbacks) (*callback.*hook)(*trainer, args...);
  }
};

}  // namespace waferloom
