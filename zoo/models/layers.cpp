#include "zoo/layers.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/embedding.h>
#include <ATen/ops/full.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/mish.h>
#include <ATen/ops/silu.h>

#include <cmath>
#include <map>
#include <numbers>
#include <ranges>

#include "frontend/uniform.h"
#include "support/random.h"

namespace waferloom::zoo {

at::Tensor Initializer::constant(at::IntArrayRef sizes, double value) const {
  return at::full(sizes, value, at::device(device_).dtype(at::kFloat));
}

at::Tensor Initializer::uniform(at::IntArrayRef sizes, double bound) {
  return csx::uniform(sizes, device_, random::bits(seed_, drawn_++)).mul_(2).sub_(1).mul_(bound);
}

at::Tensor Initializer::normal(at::IntArrayRef sizes, double deviation, double limit) {
  return uniform(sizes, std::erf(limit / std::numbers::sqrt2)).erfinv_().mul_(deviation * std::numbers::sqrt2);
}

Linear::Linear(const at::Tensor& weight, const at::Tensor& bias)
    : weight_(register_parameter("weight", weight)), bias_(bias.defined() ? register_parameter("bias", bias) : bias) {}

at::Tensor Linear::forward(const at::Tensor& input) const { return at::linear(input, weight_, bias_); }

at::Tensor Embedding::forward(const at::Tensor& indices) const { return at::embedding(table_, indices); }

LayerNorm::LayerNorm(const Initializer& initializer, int64_t width, double epsilon)
    : weight_(register_parameter("weight", initializer.constant({width}, 1))),
      bias_(register_parameter("bias", initializer.constant({width}, 0))),
      epsilon_(epsilon) {}

at::Tensor LayerNorm::forward(const at::Tensor& input) const {
  return at::layer_norm(input, weight_.sizes(), weight_, bias_, epsilon_);
}

Activation readActivation(const std::optional<YamlValue>& name, const std::string& fallback) {
  const Activation tanhGelu = [](const at::Tensor& x) { return at::gelu(x, "tanh"); };
  const Activation silu = [](const at::Tensor& x) { return at::silu(x); };
  const std::map<std::string, Activation> activations = {
      {"gelu", [](const at::Tensor& x) { return at::gelu(x); }},
      {"gelu_fast", tanhGelu},
      {"gelu_new", tanhGelu},
      {"linear", [](const at::Tensor& x) { return x; }},
      {"mish", [](const at::Tensor& x) { return at::mish(x); }},
      {"quick_gelu", [](const at::Tensor& x) { return x * (x * 1.702).sigmoid(); }},
      {"relu", [](const at::Tensor& x) { return x.relu(); }},
      {"sigmoid", [](const at::Tensor& x) { return x.sigmoid(); }},
      {"silu", silu},
      {"squared_relu", [](const at::Tensor& x) { return x.relu().square(); }},
      {"swish", silu},
      {"tanh", [](const at::Tensor& x) { return x.tanh(); }},
  };
  const auto names = std::views::keys(activations);
  return activations.at(
      name ? name->nameAmong(name->text(), {names.begin(), names.end()}, {"swiglu", "geglu", "reglu", "liglu"})
           : fallback);
}

}  // namespace waferloom::zoo
