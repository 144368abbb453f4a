// Building blocks that create their parameters on a given device. libtorch's own always start on the CPU.
#pragma once

#include <torch/nn/module.h>

#include "zoo/models/activations.h"
#include "zoo/models/initializers.h"

namespace waferloom::zoo {

/// Only a name in the state dict.
using Group = torch::nn::Module;

/// The group at the end of a dotted path, such as "ffn.ffn.0". Those that are missing on the way are added.
Group& groupAt(torch::nn::Module& parent, const std::string& path);

/// Registers a new module at a dotted path.
template <typename Kind, typename... Arguments>
std::shared_ptr<Kind> addModule(torch::nn::Module& parent, const std::string& path, Arguments&&... arguments) {
  const size_t dot = path.rfind('.');
  Group& owner = dot == std::string::npos ? parent : groupAt(parent, path.substr(0, dot));
  return owner.register_module(path.substr(dot + 1), std::make_shared<Kind>(std::forward<Arguments>(arguments)...));
}

/// 0, 1, ... on the device of `like`.
at::Tensor indicesUpTo(int64_t count, const at::Tensor& like);

class Linear : public torch::nn::Module {
 public:
  /// `weight` is [out, in], or with more dimensions that together are `in`. `bias` may be undefined.
  Linear(const at::Tensor& weight, const at::Tensor& bias);
  /// Any bias starts at 0.
  Linear(Initializer& make, const Distribution& distribution, int64_t inputs, int64_t outputs, bool hasBias);
  Linear(const Initializer& make, const at::Tensor& weight, bool hasBias);

  at::Tensor forward(const at::Tensor& input) const;

 private:
  at::Tensor weight_;
  at::Tensor bias_;
};

class Embedding : public torch::nn::Module {
 public:
  /// The row `paddingRow` gets no gradient from the lookup.
  explicit Embedding(const at::Tensor& table, int64_t paddingRow = -1)
      : table_(register_parameter("weight", table)), paddingRow_(paddingRow) {}
  at::Tensor forward(const at::Tensor& indices) const;
  const at::Tensor& table() const { return table_; }

 private:
  at::Tensor table_;
  int64_t paddingRow_;
};

struct NormSpec {
  std::string kind = "layernorm";
  int64_t width = 0;
  double epsilon = 0;
};

Type<std::string> normType();

class Norm : public torch::nn::Module {
 public:
  Norm(const Initializer& make, NormSpec spec);
  at::Tensor forward(const at::Tensor& input) const;

 private:
  NormSpec spec_;
  at::Tensor weight_;
  at::Tensor bias_;
};

struct FeedForwardSpec {
  int64_t width = 0;
  int64_t filterWidth = 0;
  std::string nonlinearity;
  bool hasBias = true;
  /// After the activation.
  double innerDropout = 0;
  Distribution widening;
  Distribution narrowing;
};

class FeedForward : public torch::nn::Module {
 public:
  FeedForward(Initializer& make, const FeedForwardSpec& spec);
  at::Tensor forward(const at::Tensor& input) const;

 private:
  Activation activation_;
  double innerDropout_;
  /// With a gate, that is what is activated.
  std::shared_ptr<Linear> widen_, gate_, narrow_;
};

}  // namespace waferloom::zoo
