// Model Zoo's optimizers, in ATen ops that run on the CPU and trace on csx alike.
#pragma once

#include <ATen/TensorOperators.h>

#include "trainer/step/arguments.h"
#include "trainer/step/tensors.h"

namespace waferloom {

/// All that one step of one parameter may read and change.
struct ParameterUpdate {
  const at::Tensor& weight;
  const at::Tensor& gradient;
  const Tensors& state;
  const Settings& settings;
  /// Scalars, since a scheduler may change them. `weightDecay` is undefined where it is always zero.
  const at::Tensor& rate;
  const at::Tensor& weightDecay;

  const at::Tensor& operator[](const std::string& slot) const { return state.at(slot); }
  double number(const std::string& key) const { return settings.at(key); }
  bool flag(const std::string& key) const { return settings.value(key, false); }
  std::array<double, 2> pair(const std::string& key) const { return settings.at(key); }

  /// `direction`, plus the weight times its decay.
  at::Tensor withDecay(const at::Tensor& direction) const;
  /// The gradient, reversed under `maximize`, with L2 decay.
  at::Tensor penalizedGradient() const { return withDecay(flag("maximize") ? -gradient : gradient); }
  void descend(const at::Tensor& direction, const at::Tensor& stepSize) const {
    weight.addcmul_(direction, stepSize, -1);
  }
};

struct OptimizerRule {
  std::string name;
  /// Outside a config file, whose default is the same for all. Absent if the rate is required.
  std::optional<double> defaultRate;
  /// All but "lr".
  std::vector<Argument> arguments;
  /// All state exists before the first step, so that every step is the same graph.
  std::function<Tensors(const at::Tensor& weight, const Settings& settings)> createState;
  std::function<void(const ParameterUpdate&)> step;
};

const std::vector<OptimizerRule>& optimizerRules();

}  // namespace waferloom
