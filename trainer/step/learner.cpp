#include "trainer/step/learner.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/full.h>
#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include "frontend/autocast.h"
#include "support/error.h"

namespace waferloom {
namespace {

Tensors scalarsAmong(const Tensors& outputs) {
  Tensors scalars;
  for (const auto& [name, tensor] : outputs)
    if (tensor.defined() && tensor.dim() == 0) scalars[name] = tensor.detach();
  return scalars;
}

void requireEqualGroups(const SparsityConfig& config, const std::string& name, const at::Tensor& weight) {
  if (config.groups() == 1 && !config.groupsColumns()) return;
  if (weight.numel() % config.groups() != 0 || (config.groupsColumns() && weight.dim() != 2))
    config.placeOf(config.groupsColumns() ? "balance_in_groups" : "balance_out_groups")
        .invalid(
            fmt::format("'{}' is {}, which makes no {} equal groups", name, weight.sizes().vec(), config.groups()));
}

}  // namespace

void seedHostGenerator(uint64_t seed) {
  at::Generator generator = at::detail::getDefaultCPUGenerator();
  const std::scoped_lock lock(generator.mutex());
  generator.set_current_seed(seed);
}

Learner::Learner(Recipe recipe, c10::Device device) : recipe_(std::move(recipe)), device_(device) {
  if (const std::optional<std::string> mistake = recipe_.precision.mistake(!device.is_cpu()))
    fail(Status::InvalidInput, "precision: {}", *mistake);
  seedHostGenerator(recipe_.seed);
  if (recipe_.model) model_ = recipe_.model(device, recipe_.seed);
  if (!model_) fail(Status::InvalidInput, "there is no model; give a module, or a factory that returns one");
  model_->to(device);
  for (const auto& tensors : {model_->named_parameters(), model_->named_buffers()})
    for (const auto& item : tensors)
      if (item.value().defined()) modelTensors_.emplace_back(joinKeys(kModelPrefix, item.key()), item.value());
  for (const std::shared_ptr<torch::nn::Module>& module : model_->modules(/*include_self=*/false))
    if (auto metric = std::dynamic_pointer_cast<Metric>(module)) metrics_.push_back(std::move(metric));
  if (recipe_.optimizer)
    optimization_.emplace(*model_, *recipe_.optimizer, recipe_.schedulers, recipe_.precision, device);
  addMasks();
}

void Learner::addMasks() {
  const std::vector<SparsityConfig>& algorithms = recipe_.sparsity;
  std::map<const c10::TensorImpl*, Parameter*> trained;
  if (canTrain())
    for (ParameterGroup& group : optimization_->groups())
      for (Parameter& parameter : group.parameters) trained[parameter.value.unsafeGetTensorImpl()] = &parameter;
  std::set<const c10::TensorImpl*> seen;
  for (const auto& named : modelTensors_) {
    const std::string& name = named.first;
    const at::Tensor& weight = named.second;
    if (!weight.requires_grad() || !seen.insert(weight.unsafeGetTensorImpl()).second) continue;
    const auto config =
        std::ranges::find_if(algorithms, [&](const SparsityConfig& each) { return each.selects(name, weight.dim()); });
    if (config == algorithms.end()) continue;
    requireEqualGroups(*config, name, weight);
    Parameter untrained = {name, weight};
    const auto found = trained.find(weight.unsafeGetTensorImpl());
    Parameter& parameter = found != trained.end() ? *found->second : untrained;
    parameter.mask = at::full(weight.sizes(), true, at::device(device_).dtype(at::kBool));
    masks_.push_back({name + "_mask", parameter.mask, parameter, static_cast<size_t>(config - algorithms.begin())});
  }
  Mistakes mistakes;
  for (size_t i = 0; i < algorithms.size(); ++i) mistakes.attempt([&] { requireUseOf(i); });
  mistakes.raise();
  for (const Mask& mask : masks_) modelTensors_.emplace_back(mask.name, mask.kept);
}

void Learner::requireUseOf(size_t algorithm) const {
  const SparsityConfig& config = recipe_.sparsity[algorithm];
  if (std::ranges::count(masks_, algorithm, &Mask::algorithm) == 0)
    config.placeOf("param_filter")
        .invalid(fmt::format("selects no parameter{}; their names are like '{}'",
                             algorithm > 0 ? " that is still free" : "",
                             modelTensors_.empty() ? "" : modelTensors_.back().first));
  for (const std::string& glob : config.filter.value_or(Keys()))
    if (std::ranges::none_of(masks_, [&](const Mask& mask) { return matchesParameter({glob}, mask.parameter.name); }))
      config.placeOf("param_filter")
          .warn(fmt::format("'{}' matches no parameter that is trained; a tied one goes by its first name", glob));
}

Optimization& Learner::optimization() {
  if (!canTrain()) fail(Status::InvalidInput, "training needs an optimizer, and there is none");
  return *optimization_;
}

Tensors Learner::state() const {
  Tensors state = canTrain() ? optimization_->state() : Tensors();
  std::set<const c10::TensorImpl*> seen;
  for (const auto& [name, tensor] : modelTensors_)
    if (seen.insert(tensor.unsafeGetTensorImpl()).second) state[name] = tensor;
  return state;
}

void Learner::defer(StepClosure closure) {
  for (auto& [name, value] : closure.values) value = value.detach().clone();
  closures_.push_back(std::move(closure));
}

Tensors Learner::forward(const Tensors& batch) {
  for (const std::shared_ptr<Metric>& metric : metrics_) metric->takeTerms();
  const Precision& precision = recipe_.precision;
  std::optional<csx::Autocast> autocast;
  if (precision.half) {
    const bool isBfloat16 = device_.is_cpu() || precision.half == HalfType::Bfloat16;
    autocast.emplace(device_, isBfloat16 ? at::kBFloat16 : at::kHalf, precision.keepsActivationsWide());
  }
  return model_->forward(batch);
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the first hook may change the batch.
Tensors Learner::forwardWithHooks(Tensors batch) {
  recipe_.hooks(&Callback::onBeforeForward, batch);
  Tensors outputs = forward(batch);
  recipe_.hooks(&Callback::onAfterForward, outputs, batch);
  at::Tensor& loss = outputs["loss"];
  if (!loss.defined() || loss.numel() != 1) fail(Status::InvalidInput, "the model must give a scalar named 'loss'");
  loss = loss.reshape({}).to(at::kFloat);
  return outputs;
}

Tensors Learner::accumulate(const Tensors& batch) {
  const std::optional<LossScaler>& scaler = optimization().scaler();
  model_->train();
  recipe_.hooks(&Callback::onTrainStepStart, batch);
  const Tensors outputs = forwardWithHooks(batch);
  recipe_.hooks(&Callback::onBeforeBackward, outputs);
  const at::Tensor& loss = outputs.at("loss");
  const at::Tensor share = at::full({}, 1 / static_cast<double>(recipe_.batchesPerUpdate), loss.options());
  loss.backward(scaler ? share * scaler->scale() : share);
  recipe_.hooks(&Callback::onAfterBackward, outputs);
  return scalarsAmong(outputs);
}

void Learner::update() {
  const std::optional<LossScaler>& scaler = optimization().scaler();
  const at::Tensor scale = scaler ? scaler->scale().clone() : at::Tensor();
  if (const at::Tensor isFinite = optimization().update(recipe_.hooks); isFinite.defined())
    defer({{{"is_finite", isFinite}, {"scale", scale}}, [this, &scaler](const Tensors& step) {
             wasUpdateSkipped_ = !step.at("is_finite").item<bool>();
             if (!wasUpdateSkipped_) return;
             scaler->requireRoomBelow(step.at("scale").item<double>());
             spdlog::info("The gradients overflowed at a loss scale of {}; the update is skipped, and the scale halved",
                          step.at("scale").item<double>());
           }});
  recipe_.hooks(&Callback::onTrainStepEnd);
}

Tensors Learner::validate(const Tensors& batch) {
  const at::NoGradGuard noGradients;
  model_->eval();
  recipe_.hooks(&Callback::onValidateStepStart, batch);
  const Tensors outputs = forwardWithHooks(batch);
  for (const std::shared_ptr<Metric>& metric : metrics_)
    for (Tensors& terms : metric->takeTerms()) defer({std::move(terms), std::bind_front(&Metric::add, metric)});
  recipe_.hooks(&Callback::onValidateStepEnd, outputs, batch);
  return scalarsAmong(outputs);
}

Tensors Learner::infer(const Tensors& batch) {
  const at::NoGradGuard noGradients;
  model_->eval();
  return forward(batch);
}

}  // namespace waferloom
