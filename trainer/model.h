#pragma once

#include <torch/nn/module.h>

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "trainer/tensors.h"

namespace waferloom {

/// A figure for a whole validation pass: one output summed over the batches, divided by another.
struct Metric {
  std::string name;
  std::string numerator;
  std::string denominator;
  /// Turns a mean loss into a perplexity.
  bool exponentiate = false;
};

/// An ordinary libtorch module, which knows nothing of the wafer.
class Model : public torch::nn::Module {
 public:
  /// Gives at least a scalar "loss"; out of training mode, also what `metrics` names.
  virtual Tensors forward(const Tensors& batch) = 0;
  virtual std::vector<Metric> metrics() const { return {}; }
};

/// On csx, a factory that creates its parameters on `device` has its initialisers recorded, and allocates nothing.
/// One that builds on the CPU works too: the model is moved afterwards.
using ModelFactory = std::function<std::shared_ptr<Model>(c10::Device device, uint64_t seed)>;

}  // namespace waferloom
