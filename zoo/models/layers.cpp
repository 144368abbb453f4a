#include "zoo/models/layers.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/dropout.h>
#include <ATen/ops/embedding.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/silu.h>

#include <map>
#include <ranges>

namespace waferloom::zoo {
namespace {

at::Tensor elu(const at::Tensor& x, double alpha) { return x.relu() + (x.clamp_max(0).exp() - 1) * alpha; }

const std::map<std::string, Activation>& activations() {
  static const Activation kTanhGelu = [](const at::Tensor& x) { return at::gelu(x, "tanh"); };
  static const Activation kSilu = [](const at::Tensor& x) { return at::silu(x); };
  static const std::map<std::string, Activation> kActivations = {
      {"elu", [](const at::Tensor& x) { return elu(x, 1); }},
      {"gelu", [](const at::Tensor& x) { return at::gelu(x); }},
      {"gelu_fast", kTanhGelu},
      {"gelu_new", kTanhGelu},
      {"linear", [](const at::Tensor& x) { return x; }},
      {"mish", [](const at::Tensor& x) { return x * (x.relu() + ((-x.abs()).exp() + 1).log()).tanh(); }},
      {"quick_gelu", [](const at::Tensor& x) { return x * (x * 1.702).sigmoid(); }},
      {"relu", [](const at::Tensor& x) { return x.relu(); }},
      {"selu", [](const at::Tensor& x) { return elu(x, 1.6732632423543772) * 1.0507009873554805; }},
      {"sigmoid", [](const at::Tensor& x) { return x.sigmoid(); }},
      {"silu", kSilu},
      {"squared_relu", [](const at::Tensor& x) { return x.relu().square(); }},
      {"swish", kSilu},
      {"tanh", [](const at::Tensor& x) { return x.tanh(); }},
  };
  return kActivations;
}

/// Each with the activation of its gate.
const std::map<std::string, std::string>& gatedUnits() {
  static const std::map<std::string, std::string> kUnits = {
      {"geglu", "gelu"}, {"liglu", "linear"}, {"reglu", "relu"}, {"swiglu", "silu"}};
  return kUnits;
}

Keys activationNames() { return {std::views::keys(activations()).begin(), std::views::keys(activations()).end()}; }

}  // namespace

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

Type<std::string> activationType() { return types::oneOf(activationNames()); }
Activation activationNamed(const std::string& name) { return activations().at(name); }

Type<std::string> nonlinearityType() {
  Keys names = activationNames();
  std::ranges::copy(std::views::keys(gatedUnits()), std::back_inserter(names));
  return types::oneOf(names);
}

FeedForward::FeedForward(Initializer& make, const FeedForwardSpec& spec) : innerDropout_(spec.innerDropout) {
  const auto widening = [&](const std::string& path) {
    return addModule<Linear>(*this, path, make, spec.widening, spec.width, spec.filterWidth, spec.hasBias);
  };
  const bool isGated = gatedUnits().contains(spec.nonlinearity);
  activation_ = activationNamed(isGated ? gatedUnits().at(spec.nonlinearity) : spec.nonlinearity);
  widen_ = widening("0.linear_layer");
  if (isGated) gate_ = widening("0.linear_layer_for_glu");
  narrow_ =
      addModule<Linear>(*this, "1.linear_layer", make, spec.narrowing, spec.filterWidth, spec.width, spec.hasBias);
}

at::Tensor FeedForward::forward(const at::Tensor& input) const {
  const at::Tensor wide = widen_->forward(input);
  const at::Tensor activated = gate_ ? wide * activation_(gate_->forward(input)) : activation_(wide);
  return narrow_->forward(at::dropout(activated, innerDropout_, is_training()));
}

}  // namespace waferloom::zoo
