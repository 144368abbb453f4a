#pragma once

#include "python/binding/binding.h"
#include "trainer/trainer.h"

namespace waferloom::python {

/// Passes the trainer's hooks and metrics to the methods of one Python object. The two forward
/// hooks are left to the Python model.
class Bridge final : public Logger {
 public:
  explicit Bridge(py::object target) : target_(hold(std::move(target))) {}

  void logMetrics(const Scalars& metrics, int64_t step) override { call("log_metrics", metrics, step); }
  void flush() override { call("flush"); }

  void setup(Trainer& trainer) override { call("setup", &trainer); }
  void postSetup(Trainer& /*trainer*/) override { call("post_setup"); }

  void onEnterFit(Trainer& /*trainer*/, ExitStack& stack) override { enter("on_enter_fit", stack); }
  void onEnterTrain(Trainer& /*trainer*/, ExitStack& stack) override { enter("on_enter_train", stack); }
  void onEnterValidateAll(Trainer& /*trainer*/, ExitStack& stack) override { enter("on_enter_validate_all", stack); }
  void onEnterValidate(Trainer& /*trainer*/, ExitStack& stack) override { enter("on_enter_validate", stack); }

  void onBeforeLoadCheckpoint(Trainer& /*trainer*/, const std::optional<std::filesystem::path>& path) override {
    call("on_before_load_checkpoint", path ? std::optional(path->string()) : std::nullopt);
  }
  void preprocessCheckpoint(Trainer& /*trainer*/, State& state) override { edit("preprocess_checkpoint", state); }
  void onLoadCheckpoint(Trainer& /*trainer*/, const State& state) override;
  void onSaveCheckpoint(Trainer& /*trainer*/, State& state) override { edit("on_save_checkpoint", state); }
  void postprocessCheckpoint(Trainer& /*trainer*/, State& state) override { edit("postprocess_checkpoint", state); }
  void onAfterSaveCheckpoint(Trainer& /*trainer*/, const std::filesystem::path& path) override {
    call("on_after_save_checkpoint", path.string());
  }

  void onFitStart(Trainer& /*trainer*/, DataLoader& /*training*/) override { call("on_fit_start"); }
  void onStepsPrepared(Trainer& /*trainer*/) override { call("on_steps_prepared"); }
  void onTrainStart(Trainer& /*trainer*/) override { call("on_train_start"); }
  void onTrainBatchStart(Trainer& /*trainer*/, const Tensors& batch) override { call("on_train_batch_start", batch); }
  void onTrainStepStart(Trainer& /*trainer*/, const Tensors& batch) override { call("on_train_step_start", batch); }
  void onBeforeBackward(Trainer& /*trainer*/, const Tensors& /*outputs*/) override { call("on_before_backward"); }
  void onAfterBackward(Trainer& /*trainer*/, const Tensors& /*outputs*/) override { call("on_after_backward"); }
  void onBeforeOptimizerStep(Trainer& /*trainer*/) override { call("on_before_optimizer_step"); }
  void onAfterOptimizerStep(Trainer& /*trainer*/) override { call("on_after_optimizer_step"); }
  void onBeforeOptimizerZeroGrad(Trainer& /*trainer*/) override { call("on_before_optimizer_zero_grad"); }
  void onAfterOptimizerZeroGrad(Trainer& /*trainer*/) override { call("on_after_optimizer_zero_grad"); }
  void onBeforeSchedulerStep(Trainer& trainer, const Scheduler& scheduler) override {
    call("on_before_scheduler_step", numberOf(trainer, scheduler));
  }
  void onAfterSchedulerStep(Trainer& trainer, const Scheduler& scheduler) override {
    call("on_after_scheduler_step", numberOf(trainer, scheduler));
  }
  void onTrainStepEnd(Trainer& /*trainer*/) override { call("on_train_step_end"); }
  void onTrainBatchEnd(Trainer& /*trainer*/, const Tensors& outputs, const Tensors& batch) override {
    call("on_train_batch_end", outputs, batch);
  }
  void onTrainEnd(Trainer& /*trainer*/) override { call("on_train_end"); }

  void onValidateStart(Trainer& /*trainer*/, const DataLoader& /*loader*/) override { call("on_validate_start"); }
  void onValidateBatchStart(Trainer& /*trainer*/, const Tensors& batch) override {
    call("on_validate_batch_start", batch);
  }
  void onValidateStepStart(Trainer& /*trainer*/, const Tensors& batch) override {
    call("on_validate_step_start", batch);
  }
  void onValidateStepEnd(Trainer& /*trainer*/, const Tensors& /*outputs*/, const Tensors& /*batch*/) override {
    call("on_validate_step_end");
  }
  void onValidateBatchEnd(Trainer& /*trainer*/, const Tensors& outputs, const Tensors& batch) override {
    call("on_validate_batch_end", outputs, batch);
  }
  void onValidateEnd(Trainer& /*trainer*/) override { call("on_validate_end"); }
  void runValidation(Trainer& /*trainer*/, bool isLast) override { call("run_validation", isLast); }
  void onFitEnd(Trainer& /*trainer*/) override { call("on_fit_end"); }

  void onTrainException(Trainer& /*trainer*/, const std::exception& error) override {
    tell("on_train_exception", error);
  }
  void onValidateException(Trainer& /*trainer*/, const std::exception& error) override {
    tell("on_validate_exception", error);
  }
  void onFitException(Trainer& /*trainer*/, const std::exception& error) override { tell("on_fit_exception", error); }

 private:
  template <typename... Args>
  void call(const char* hook, const Args&... args) const {
    const py::gil_scoped_acquire gil;
    target_->attr(hook)(args...);
  }
  /// The hook returns a `contextlib.ExitStack`, which is closed with ours.
  void enter(const char* hook, ExitStack& stack) const;
  /// Converting a checkpoint reads all of it, so that is done only for a hook that the target `wants`.
  void edit(const char* hook, State& state) const;
  void tell(const char* hook, const std::exception& error) const;
  static ptrdiff_t numberOf(Trainer& trainer, const Scheduler& scheduler);

  std::shared_ptr<py::object> target_;
};

}  // namespace waferloom::python
