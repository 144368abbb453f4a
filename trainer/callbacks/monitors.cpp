#include "trainer/callbacks/monitors.h"

#include <ATen/ops/full.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <spdlog/spdlog.h>

#include "support/text.h"
#include "trainer/masks.h"
#include "trainer/trainer.h"

namespace waferloom {
namespace {

constexpr std::string_view kLayers = "layers.";

/// The digits after "layers." in a parameter's name, if it has any.
std::string layerOf(const std::string& name) {
  const size_t found = name.find(kLayers);
  if (found == std::string::npos) return "";
  const size_t begin = found + kLayers.size();
  return name.substr(begin, name.find_first_not_of("0123456789", begin) - begin);
}

void refuseNans(Trainer& trainer, const Tensors& tensors, const std::string& kind) {
  Tensors marks;
  for (const auto& [name, tensor] : tensors)
    if (tensor.defined() && tensor.is_floating_point())
      marks[name] = tensor.detach().ne(tensor.detach()).to(at::kFloat).sum();
  trainer.afterStep(marks, [&trainer, kind](const Tensors& counts) {
    for (const auto& [name, count] : counts)
      if (count.item<double>() > 0)
        fail(Status::RunFailed, "the {} '{}' has {} NaN(s) {} step {}", kind, name, count.item<double>(),
             trainer.progress().isValidating ? "in the validation after" : "at",
             trainer.globalStep() + (trainer.progress().isValidating ? 0 : 1));
  });
}

}  // namespace

void LogOptimizerParamGroup::onAfterOptimizerStep(Trainer& trainer) {
  Optimization& optimization = trainer.learner().optimization();
  Tensors values;
  for (size_t i = 0; i < optimization.groups().size(); ++i)
    for (const std::string& key : keys_) {
      const ParameterGroup& group = optimization.groups()[i];
      if (!group.settings.value(key, Settings()).is_number())
        fail(Status::InvalidInput, "LogOptimizerParamGroup cannot log '{}': {} has no such number", key,
             optimization.optimizer().rule().name);
      const c10::Device device = trainer.learner().device();
      at::Tensor& value = values[fmt::format("{}/{}", key, i)];
      value = at::full({}, group.settings[key].get<double>(), at::device(device).dtype(at::kFloat));
      for (const Scheduler::Target target : Scheduler::kTargets)
        if (key == settingFor(target)) value = optimization.valueOf(group, target, device);
    }
  trainer.logAfterStep(values);
}

void LogLossScale::onBeforeOptimizerStep(Trainer& trainer) {
  if (const std::optional<LossScaler>& scaler = trainer.learner().optimization().scaler())
    trainer.logAfterStep({{"loss_scale", scaler->scale()}});
}

void ComputeNorm::onBeforeOptimizerStep(Trainer& trainer) {
  // The norm of norms is that of the whole, so each gradient is read once.
  std::map<std::string, std::vector<at::Tensor>> parts;
  for (const Parameter& parameter : trainer.learner().parameters()) {
    parts["model_wise_params_norm"].push_back(parameter.value);
    if (!parameter.value.grad().defined()) continue;
    const at::Tensor norm = at::linalg_vector_norm(parameter.value.grad());
    parts["model_wise_grad_norm"].push_back(norm);
    if (const std::string layer = layerOf(parameter.name); !layer.empty())
      parts["per_layer_grad_norm/layer_" + layer].push_back(norm);
  }
  Tensors norms;
  for (const auto& [name, tensors] : parts) norms[name] = totalNorm(tensors);
  trainer.logAfterStep(norms);
}

void LogSparsity::onTrainBatchEnd(Trainer& trainer, const Tensors& /*outputs*/, const Tensors& /*batch*/) {
  if (!trainer.progress().isLogStep) return;
  Scalars shares;
  for (const Mask& mask : trainer.learner().masks()) {
    const std::string prefix = "sparsity/" + mask.parameter.name;
    shares[prefix + "/target"] = trainer.options().sparsity[mask.algorithm].levelAfter(trainer.sparsityStep());
    shares[prefix + "/actual"] = levelOf(trainer.backend().hostView(mask.kept));
  }
  trainer.logMetrics(shares);
}

void ModelEvalMetrics::onValidateEnd(Trainer& trainer) {
  Scalars values;
  for (const std::shared_ptr<Metric>& metric : trainer.learner().metrics()) {
    if (values.empty()) spdlog::info("Evaluation metrics:");
    spdlog::info("  - {} = {}", metric->name(), values[metric->name()] = metric->value());
  }
  trainer.logMetrics(values);
}

void CountParams::setup(Trainer& trainer) {
  std::map<std::string, int64_t> counts;
  int64_t total = 0;
  for (const auto& [name, tensor] : trainer.learner().state()) {
    if (!tensor.requires_grad()) continue;
    std::string module = name.substr(0, name.rfind('.'));
    if (const std::string layer = layerOf(module); !layer.empty())
      module.replace(module.find(kLayers) + kLayers.size(), layer.size(), "*");
    counts[module] += tensor.numel();
    total += tensor.numel();
  }
  spdlog::info("The model has {} trainable parameters:", withCommas(total));
  for (const auto& [module, count] : counts)
    spdlog::info("  {:>15} {:5.1f}%  {}", withCommas(count),
                 100 * static_cast<double>(count) / static_cast<double>(total), module);
}

void DumpAvailableTensorNames::setup(Trainer& trainer) {
  if (!trainer.runFolder()) return;
  std::string text;
  for (const auto& [name, tensor] : trainer.learner().state())
    text += fmt::format("{} {}\n", name, State::Tensor{tensor.sizes().vec(), tensor.scalar_type()}.describe());
  writeFile(trainer.runFolder()->artifacts() / "available_tensor_names.txt", text);
}

void LogInputSummaries::onTrainBatchEnd(Trainer& trainer, const Tensors& /*outputs*/, const Tensors& batch) {
  if (!trainer.progress().isLogStep) return;
  for (const auto& [name, tensor] : batch) {
    const at::Tensor values = tensor.to(at::kDouble);
    trainer.logMetrics({{"input/" + name + "/min", values.min().item<double>()},
                        {"input/" + name + "/mean", values.mean().item<double>()},
                        {"input/" + name + "/max", values.max().item<double>()}});
  }
}

void NaNChecker::onAfterForward(Trainer& trainer, Tensors& outputs, const Tensors& batch) {
  refuseNans(trainer, batch, "input");
  refuseNans(trainer, outputs, "output");
}

void NaNChecker::onAfterBackward(Trainer& trainer, const Tensors& /*outputs*/) {
  // Under a dynamic loss scale they are expected now and then, and do no harm.
  if (const std::optional<LossScaler>& scaler = trainer.learner().optimization().scaler();
      scaler && scaler->isDynamic())
    return;
  Tensors gradients;
  for (const Parameter& parameter : trainer.learner().parameters()) gradients[parameter.name] = parameter.value.grad();
  refuseNans(trainer, gradients, "gradient of");
}

}  // namespace waferloom
