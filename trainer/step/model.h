#pragma once

#include <torch/nn/module.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "trainer/step/tensors.h"

namespace waferloom {

/// In front of the name of each of a model's tensors, as in Model Zoo, which keeps its models in a wrapper.
inline constexpr const char* kModelPrefix = "model";

/// Whether any of the globs matches a parameter's name, with or without that prefix.
bool matchesParameter(const std::vector<std::string>& globs, const std::string& name);

/// Parameters whose learning rate an optimizer's `adjust_learning_rate` may scale.
struct RateGroup {
  std::string name;
  std::vector<std::string> globs;
  /// The model's own factor, as under muP. One that the optimizer gives a parameter replaces it.
  double scale = 1;
};

/// An ordinary libtorch module, which knows nothing of the wafer.
class Model : public torch::nn::Module {
 public:
  using Module::Module;
  /// Gives at least a scalar "loss".
  virtual Tensors forward(const Tensors& batch) = 0;
  virtual std::vector<RateGroup> rateGroups() const { return {}; }
  /// The share of the tokens that a parameter works on, if the others' results are multiplied by zero, as an expert's
  /// are.
  virtual double routedShareOf(const std::string& /*parameter*/) const { return 1; }
};

/// On csx, a factory that creates its parameters on `device` has its initialisers recorded, and allocates nothing.
/// One that builds on the CPU works too: the model is moved afterwards.
using ModelFactory = std::function<std::shared_ptr<Model>(c10::Device device, uint64_t seed)>;

}  // namespace waferloom
