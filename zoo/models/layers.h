// Building blocks that create their parameters on a given device. libtorch's own always start on the CPU.
#pragma once

#include <torch/nn/module.h>

#include <functional>

#include "support/yaml.h"

namespace waferloom::zoo {

/// Limits for every model's config, far above real use.
inline constexpr int64_t kLargestWidth = 1 << 20;
inline constexpr int64_t kMostLayers = 1024;

/// Draws initial weights. The same seed gives the same weights, to rounding, on every device.
class Initializer {
 public:
  Initializer(c10::Device device, uint64_t seed) : device_(device), seed_(seed) {}

  at::Tensor constant(at::IntArrayRef sizes, double value) const;
  at::Tensor uniform(at::IntArrayRef sizes, double bound);
  /// Cut off at `limit` deviations from the mean.
  at::Tensor normal(at::IntArrayRef sizes, double deviation, double limit = std::numeric_limits<double>::infinity());

 private:
  c10::Device device_;
  uint64_t seed_;
  uint64_t drawn_ = 0;
};

/// Only a name in the state dict.
using Group = torch::nn::Module;

inline std::shared_ptr<Group> addGroup(torch::nn::Module& parent, const std::string& name) {
  return parent.register_module(name, std::make_shared<Group>());
}

class Linear : public torch::nn::Module {
 public:
  /// `weight` is [out, in]; `bias` may be undefined.
  Linear(const at::Tensor& weight, const at::Tensor& bias);
  at::Tensor forward(const at::Tensor& input) const;

 private:
  at::Tensor weight_;
  at::Tensor bias_;
};

class Embedding : public torch::nn::Module {
 public:
  explicit Embedding(const at::Tensor& table) : table_(register_parameter("weight", table)) {}
  at::Tensor forward(const at::Tensor& indices) const;
  const at::Tensor& table() const { return table_; }

 private:
  at::Tensor table_;
};

class LayerNorm : public torch::nn::Module {
 public:
  LayerNorm(const Initializer& initializer, int64_t width, double epsilon);
  at::Tensor forward(const at::Tensor& input) const;

 private:
  at::Tensor weight_;
  at::Tensor bias_;
  double epsilon_;
};

using Activation = std::function<at::Tensor(const at::Tensor&)>;
Activation readActivation(const std::optional<YamlValue>& name, const std::string& fallback);

}  // namespace waferloom::zoo
