#include "trainer/step/optimization.h"

#include <ATen/ops/full.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/where.h>
#include <spdlog/spdlog.h>

#include "frontend/pending.h"
#include "support/error.h"
#include "support/text.h"

namespace waferloom {

namespace {

void applyMask(const at::Tensor& kept, const at::Tensor& tensor) { tensor.masked_fill_(kept.logical_not(), 0); }

}  // namespace

at::Tensor totalNorm(const std::vector<at::Tensor>& tensors) {
  at::Tensor squares = tensors.at(0).new_zeros({});
  for (const at::Tensor& tensor : tensors) squares += at::linalg_vector_norm(tensor).square();
  return squares.sqrt();
}

bool Schedule::sets(const ParameterGroup& group) const {
  return scheduler.tags().empty() ||
         std::ranges::any_of(scheduler.tags(), [&](const std::string& tag) { return group.tags.contains(tag); });
}

Optimization::Optimization(const Model& model, Optimizer optimizer, const std::vector<Scheduler>& schedulers,
                           const Precision& precision, c10::Device device)
    : optimizer_(std::move(optimizer)),
      precision_(precision),
      device_(device),
      groups_(optimizer_.groupParameters(model)) {
  for (const Scheduler& scheduler : schedulers)
    schedules_.push_back({scheduler, at::full({}, 0, at::device(device).dtype(at::kLong))});
  requireSoundSchedules();
  warnOfUnscheduledRates();
  if (precision.scalesLoss()) scaler_.emplace(precision, device);
}

void Optimization::requireSoundSchedules() const {
  for (const Schedule& schedule : schedules_) {
    const Scheduler& scheduler = schedule.scheduler;
    for (const std::string& tag : scheduler.tags())
      if (std::ranges::none_of(groups_, [&](const ParameterGroup& group) { return group.tags.contains(tag); }))
        fail(Status::InvalidInput, "{} is for the tag '{}', which the optimizer's `params` give to no parameter",
             scheduler.name(), tag);
    if (optimizer_.rule().name == "Rprop" || !groups_.front().settings.contains(settingFor(scheduler.target())))
      fail(Status::InvalidInput, "{} does not read {} as it steps, so {} could change nothing; remove it",
           optimizer_.rule().name, settingFor(scheduler.target()), scheduler.name());
    for (const ParameterGroup& group : groups_)
      if (const Schedule* first = scheduleOf(group, scheduler.target()); schedule.sets(group) && first != &schedule)
        fail(Status::InvalidInput,
             "{} and {} both set the {} of one group; join them in a Sequential or Chained scheduler, or give them "
             "param_group_tags that no parameter has both of",
             first->scheduler.name(), scheduler.name(), settingFor(scheduler.target()));
  }
}

void Optimization::warnOfUnscheduledRates() const {
  std::vector<std::string> names;
  for (const ParameterGroup& group : groups_)
    if (scheduleOf(group, Scheduler::Target::Rate) == nullptr)
      std::ranges::transform(group.parameters, std::back_inserter(names), &Parameter::name);
  if (!names.empty() && names.size() < parameters().size())
    spdlog::warn("No scheduler's param_group_tags cover {}; the optimizer's own lr, {}, applies there", firstFew(names),
                 groups_.front().settings["lr"].dump());
}

std::vector<Parameter> Optimization::parameters() const {
  std::vector<Parameter> parameters;
  for (const ParameterGroup& group : groups_) std::ranges::copy(group.parameters, std::back_inserter(parameters));
  return parameters;
}

const Schedule* Optimization::scheduleOf(const ParameterGroup& group, Scheduler::Target target) const {
  const auto found = std::ranges::find_if(schedules_, [&](const Schedule& schedule) {
    return schedule.scheduler.target() == target && schedule.sets(group);
  });
  return found == schedules_.end() ? nullptr : &*found;
}

at::Tensor Optimization::valueOf(const ParameterGroup& group, Scheduler::Target target, c10::Device device,
                                 const std::function<at::Tensor(const at::Tensor&)>& countOf) const {
  const Schedule* schedule = scheduleOf(group, target);
  const at::Tensor value = schedule != nullptr ? schedule->scheduler.valueAt(countOf(schedule->steps).to(at::kFloat))
                                               : at::full({}, group.settings.value(settingFor(target), 0.0),
                                                          at::device(device).dtype(at::kFloat));
  return target == Scheduler::Target::Rate && group.rateScale != 1 ? value * group.rateScale : value;
}

Tensors Optimization::state() const {
  Tensors state;
  for (const Parameter& parameter : parameters())
    for (const auto& [slot, tensor] : parameter.state)
      state[fmt::format("optimizer.{}.{}", parameter.name, slot)] = tensor;
  for (size_t i = 0; i < schedules_.size(); ++i) state[fmt::format("schedulers.{}.steps", i)] = schedules_[i].steps;
  if (scaler_)
    for (const auto& [name, tensor] : scaler_->state()) state["grad_scaler." + name] = tensor;
  return state;
}

void Optimization::clip(const std::vector<at::Tensor>& gradients, const at::Tensor& norm) const {
  if (const std::optional<double>& limit = precision_.maxGradientValue)
    for (const at::Tensor& gradient : gradients) gradient.clamp_(-*limit, *limit);
  if (const std::optional<double>& limit = precision_.maxGradientNorm) {
    const at::Tensor factor = (*limit / (norm + 1e-6)).clamp_max(1);
    for (const at::Tensor& gradient : gradients) gradient.mul_(factor);
  }
}

void Optimization::step(const ParameterGroup& group, const at::Tensor& isFinite) const {
  constexpr auto kDecay = Scheduler::Target::WeightDecay;
  const bool decays = scheduleOf(group, kDecay) != nullptr || group.settings.value(settingFor(kDecay), 0.0) != 0;
  const at::Tensor decay = decays ? valueOf(group, kDecay, device_) : at::Tensor();
  const at::Tensor rate = valueOf(group, Scheduler::Target::Rate, device_);
  for (const Parameter& parameter : group.parameters) {
    if (!parameter.value.grad().defined()) continue;
    // A graph has no branches, so a step is skipped by taking it and then choosing the values from before.
    std::vector<std::pair<at::Tensor, at::Tensor>> before;
    if (isFinite.defined()) {
      before.emplace_back(parameter.value, parameter.value.clone());
      for (const auto& [slot, tensor] : parameter.state) before.emplace_back(tensor, tensor.clone());
    }
    optimizer_.rule().step({parameter.value, parameter.value.grad(), parameter.state, group.settings, rate, decay});
    if (parameter.mask.defined())
      for (const at::Tensor& tensor : parameter.elementwiseTensors()) applyMask(parameter.mask, tensor);
    for (const auto& [tensor, old] : before) tensor.copy_(at::where(isFinite, tensor, old));
  }
}

void Optimization::stepOnHost(const at::Tensor& isFinite) const {
  if (csx::isTracing()) {
    optimizer_.host()->rehearse();
  } else if (!isFinite.defined() || isFinite.item<bool>()) {
    optimizer_.host()->step();
  }
  for (const Parameter& parameter : parameters())
    if (parameter.mask.defined()) applyMask(parameter.mask, parameter.value);
}

at::Tensor Optimization::update(const Hooks& hooks) {
  const at::NoGradGuard noGradients;
  const auto gradients = [&] {
    std::vector<at::Tensor> found;
    for (const Parameter& parameter : parameters())
      if (parameter.value.grad().defined()) found.push_back(parameter.value.grad());
    if (found.empty()) fail(Status::InvalidInput, "the loss depends on no parameter that is trained");
    return found;
  };
  for (const Parameter& parameter : parameters())
    if (parameter.mask.defined() && parameter.value.grad().defined()) applyMask(parameter.mask, parameter.value.grad());
  if (scaler_) {
    const at::Tensor inverse = scaler_->scale().reciprocal();
    for (const at::Tensor& gradient : gradients()) gradient.mul_(inverse);
  }

  hooks(&Callback::onBeforeOptimizerStep);
  const bool maySkip = scaler_ && scaler_->isDynamic();
  const at::Tensor norm = maySkip || precision_.maxGradientNorm ? totalNorm(gradients()) : at::Tensor();
  at::Tensor isFinite = maySkip ? norm.isfinite() : at::Tensor();
  clip(gradients(), norm);
  if (optimizer_.host() != nullptr) {
    stepOnHost(isFinite);
  } else {
    for (const ParameterGroup& group : groups_) step(group, isFinite);
  }
  hooks(&Callback::onAfterOptimizerStep);
  if (maySkip) scaler_->adapt(isFinite);

  hooks(&Callback::onBeforeOptimizerZeroGrad);
  // On csx they are state, to which the next batch adds.
  for (const Parameter& parameter : parameters())
    if (at::Tensor& gradient = parameter.value.mutable_grad(); gradient.defined())
      gradient = device_.is_cpu() ? at::Tensor() : gradient.zero_();
  hooks(&Callback::onAfterOptimizerZeroGrad);

  for (const Schedule& schedule : schedules_) {
    hooks(&Callback::onBeforeSchedulerStep, schedule.scheduler);
    maySkip ? schedule.steps.add_(isFinite) : schedule.steps.add_(1);
    hooks(&Callback::onAfterSchedulerStep, schedule.scheduler);
  }
  return isFinite;
}

}  // namespace waferloom
