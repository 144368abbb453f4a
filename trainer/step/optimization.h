#pragma once

#include "trainer/step/callback.h"
#include "trainer/step/optimizer.h"
#include "trainer/step/precision.h"
#include "trainer/step/scheduler.h"

namespace waferloom {

/// The key in a group's settings.
inline const char* settingFor(Scheduler::Target target) {
  return target == Scheduler::Target::Rate ? "lr" : "weight_decay";
}

/// A scheduler, and the updates that it has counted: those not skipped for overflow.
struct Schedule {
  Scheduler scheduler;
  at::Tensor steps;

  bool sets(const ParameterGroup& group) const;
};

/// All that turns gradients into new weights: an optimizer bound to a model, its schedulers, clipping and loss scaling.
class Optimization {
 public:
  Optimization(const Model& model, Optimizer optimizer, const std::vector<Scheduler>& schedulers,
               const Precision& precision, c10::Device device);

  /// One update, which uses the gradients up. Parameters without a gradient stay as they are. Under a dynamic loss
  /// scale it returns whether the gradients were finite; if not, only that scale has changed.
  at::Tensor update(const Hooks& hooks);

  const Optimizer& optimizer() const { return optimizer_; }
  const std::optional<LossScaler>& scaler() const { return scaler_; }
  // A change to their settings holds from the next trace on.
  std::vector<ParameterGroup>& groups() { return groups_; }
  std::vector<Schedule>& schedules() { return schedules_; }

  /// Group by group, which is how a checkpoint numbers them.
  std::vector<Parameter> parameters() const;
  /// Null where the group keeps the optimizer's own value.
  const Schedule* scheduleOf(const ParameterGroup& group, Scheduler::Target target) const;
  /// The group's value in the coming update. `countOf` may replace a schedule's counter by a host copy.
  at::Tensor valueOf(const ParameterGroup& group, Scheduler::Target target, c10::Device device,
                     const std::function<at::Tensor(const at::Tensor&)>& countOf = std::identity()) const;

  /// All that lasts from one step to the next, by a name of its own.
  Tensors state() const;

 private:
  void requireSoundSchedules() const;
  void warnOfUnscheduledRates() const;
  void clip(const std::vector<at::Tensor>& gradients, const at::Tensor& norm) const;
  void step(const ParameterGroup& group, const at::Tensor& isFinite) const;
  void stepOnHost(const at::Tensor& isFinite) const;

  Optimizer optimizer_;
  Precision precision_;
  c10::Device device_;
  std::vector<ParameterGroup> groups_;
  std::vector<Schedule> schedules_;
  std::optional<LossScaler> scaler_;
};

/// The L2 norm of all their elements together.
at::Tensor totalNorm(const std::vector<at::Tensor>& tensors);

}  // namespace waferloom
