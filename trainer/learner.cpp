#include "trainer/learner.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/zeros.h>

#include <set>

#include "support/error.h"

namespace waferloom {

Learner::Learner(Recipe recipe, c10::Device device)
    : recipe_(std::move(recipe)),
      model_(recipe_.model(device, recipe_.seed)),
      step_(at::zeros({}, at::device(device).dtype(at::kLong))) {
  model_->to(device);
  std::set<const c10::TensorImpl*> seen;
  for (const auto& tensors : {model_->named_parameters(), model_->named_buffers()})
    for (const auto& item : tensors) {
      const at::Tensor& tensor = item.value();
      if (!tensor.defined() || !seen.insert(tensor.unsafeGetTensorImpl()).second) continue;
      const std::string name = "model." + item.key();
      modelState_[name] = tensor;
      if (tensor.requires_grad())
        parameters_.push_back({name, tensor, tensor.dim() > 1 && name.find("bias") == std::string::npos});
    }
  if (parameters_.empty()) fail(Status::InvalidInput, "the model has no parameters to train");
  optimizerState_ = recipe_.optimizer->createState(parameters_);
}

Tensors Learner::state() const {
  Tensors state = modelState_;
  for (const auto& [name, tensor] : optimizerState_) state["optimizer." + name] = tensor;
  state["step"] = step_;
  return state;
}

at::Tensor Learner::accumulate(const Tensors& batch) {
  model_->train();
  const Tensors outputs = model_->forward(batch);
  const auto loss = outputs.find("loss");
  if (loss == outputs.end() || loss->second.dim() != 0)
    fail(Status::InvalidInput, "the model must give a scalar named 'loss'");
  loss->second.backward();
  return loss->second.detach();
}

void Learner::clip(const std::vector<Parameter>& parameters) const {
  if (const std::optional<double>& limit = recipe_.maxGradientValue)
    for (const Parameter& parameter : parameters) parameter.value.grad().clamp_(-*limit, *limit);
  if (const std::optional<double>& limit = recipe_.maxGradientNorm) {
    at::Tensor squares = at::zeros({}, step_.options().dtype(at::kFloat));
    for (const Parameter& parameter : parameters) squares += at::linalg_vector_norm(parameter.value.grad()).square();
    const at::Tensor scale = ((squares.sqrt() + 1e-6).reciprocal() * *limit).clamp_max(1);
    for (const Parameter& parameter : parameters) parameter.value.grad().mul_(scale);
  }
}

void Learner::update() {
  const at::NoGradGuard noGradients;
  std::vector<Parameter> reached = parameters_;
  std::erase_if(reached, [](const Parameter& parameter) { return !parameter.value.grad().defined(); });
  clip(reached);
  recipe_.optimizer->step(reached, optimizerState_, recipe_.schedule.rate(step_.to(at::kFloat)));
  step_ += 1;
}

Tensors Learner::evaluate(const Tensors& batch) {
  const at::NoGradGuard noGradients;
  model_->eval();
  return model_->forward(batch);
}

}  // namespace waferloom
