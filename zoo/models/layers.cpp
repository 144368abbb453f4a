#include "zoo/models/layers.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/dropout.h>
#include <ATen/ops/embedding.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/linear.h>

namespace waferloom::zoo {

Group& groupAt(torch::nn::Module& parent, const std::string& path) {
  const size_t dot = path.find('.');
  const std::string name = path.substr(0, dot);
  const auto children = parent.named_children();
  Group& group = children.contains(name) ? *children[name] : *parent.register_module(name, std::make_shared<Group>());
  return dot == std::string::npos ? group : groupAt(group, path.substr(dot + 1));
}

at::Tensor indicesUpTo(int64_t count, const at::Tensor& like) {
  return at::arange(count, like.options().dtype(at::kLong));
}

Linear::Linear(const at::Tensor& weight, const at::Tensor& bias)
    : weight_(register_parameter("weight", weight)), bias_(bias.defined() ? register_parameter("bias", bias) : bias) {}

Linear::Linear(const Initializer& make, const at::Tensor& weight, bool hasBias)
    : Linear(weight, hasBias ? make.constant({weight.size(0)}, 0) : at::Tensor()) {}

Linear::Linear(Initializer& make, const Distribution& distribution, int64_t inputs, int64_t outputs, bool hasBias)
    : Linear(make, distribution(make, {outputs, inputs}), hasBias) {}

at::Tensor Linear::forward(const at::Tensor& input) const { return at::linear(input, weight_.flatten(1), bias_); }

at::Tensor Embedding::forward(const at::Tensor& indices) const { return at::embedding(table_, indices, paddingRow_); }

Type<std::string> normType() {
  return types::oneOf({"layernorm", "rmsnorm", "biasless-layernorm", "nonparametric-layernorm"});
}

Norm::Norm(const Initializer& make, NormSpec spec) : spec_(std::move(spec)) {
  if (spec_.kind != "nonparametric-layernorm") weight_ = register_parameter("weight", make.constant({spec_.width}, 1));
  if (spec_.kind == "layernorm") bias_ = register_parameter("bias", make.constant({spec_.width}, 0));
}

at::Tensor Norm::forward(const at::Tensor& input) const {
  if (spec_.kind != "rmsnorm") return at::layer_norm(input, {spec_.width}, weight_, bias_, spec_.epsilon);
  const at::Tensor wide = input.to(at::kFloat);
  return wide * (wide.square().mean(-1, /*keepdim=*/true) + spec_.epsilon).rsqrt() * weight_;
}

FeedForward::FeedForward(Initializer& make, const FeedForwardSpec& spec)
    : activation_(activationNamed(spec.nonlinearity)), innerDropout_(spec.innerDropout) {
  const auto widening = [&](const std::string& path) {
    return addModule<Linear>(*this, path, make, spec.widening, spec.width, spec.filterWidth, spec.hasBias);
  };
  widen_ = widening("0.linear_layer");
  if (isGated(spec.nonlinearity)) gate_ = widening("0.linear_layer_for_glu");
  narrow_ =
      addModule<Linear>(*this, "1.linear_layer", make, spec.narrowing, spec.filterWidth, spec.width, spec.hasBias);
}

at::Tensor FeedForward::forward(const at::Tensor& input) const {
  const at::Tensor wide = widen_->forward(input);
  const at::Tensor activated = gate_ ? wide * activation_(gate_->forward(input)) : activation_(wide);
  return narrow_->forward(at::dropout(activated, innerDropout_, is_training()));
}

}  // namespace waferloom::zoo
