// Optimizers with Model Zoo's arithmetic, in ATen ops that run on the CPU and trace on csx alike.
#pragma once

#include <memory>
#include <string>

#include "support/yaml.h"
#include "trainer/tensors.h"

namespace waferloom {

struct Parameter {
  std::string name;
  at::Tensor value;
  /// Biases and the weights of norms are spared weight decay.
  bool decays = true;
};

class Optimizer {
 public:
  virtual ~Optimizer() = default;

  /// All state exists before the first step, so that every step is the same graph.
  virtual Tensors createState(const std::vector<Parameter>& parameters) const = 0;

  /// Updates each parameter from its `grad()`. `rate` is a scalar tensor.
  virtual void step(const std::vector<Parameter>& parameters, const Tensors& state, const at::Tensor& rate) const = 0;
};

struct OptimizerConfig {
  std::shared_ptr<const Optimizer> optimizer;
  /// Used where there is no schedule.
  double rate = 0;
};

/// From `{Name: arguments}`: SGD or AdamW.
OptimizerConfig readOptimizer(const YamlValue& config);

}  // namespace waferloom
