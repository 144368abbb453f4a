#pragma once

#include <torch/nn/module.h>

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "trainer/step/tensors.h"

namespace waferloom {

/// In front of the name of each of a model's tensors, as in Model Zoo, which keeps its models in a wrapper.
inline constexpr const char* kModelPrefix = "model";

/// An ordinary libtorch module, which knows nothing of the wafer.
class Model : public torch::nn::Module {
 public:
  /// Gives at least a scalar "loss".
  virtual Tensors forward(const Tensors& batch) = 0;
  /// The names that an optimizer's `adjust_learning_rate` may use, each with globs on the names of parameters.
  virtual std::map<std::string, std::vector<std::string>> rateGroups() const { return {}; }
};

/// On csx, a factory that creates its parameters on `device` has its initialisers recorded, and allocates nothing.
/// One that builds on the CPU works too: the model is moved afterwards.
using ModelFactory = std::function<std::shared_ptr<Model>(c10::Device device, uint64_t seed)>;

}  // namespace waferloom
