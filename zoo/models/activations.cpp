#include "zoo/models/activations.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/gelu.h>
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

Type<std::string> activationType() { return types::oneOf(activationNames()); }

Type<std::string> nonlinearityType() {
  Keys names = activationNames();
  std::ranges::copy(std::views::keys(gatedUnits()), std::back_inserter(names));
  return types::oneOf(names);
}

bool isGated(const std::string& nonlinearity) { return gatedUnits().contains(nonlinearity); }

Activation activationNamed(const std::string& name) {
  return activations().at(isGated(name) ? gatedUnits().at(name) : name);
}

}  // namespace waferloom::zoo
