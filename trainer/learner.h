#pragma once

#include <optional>

#include "trainer/model.h"
#include "trainer/optimizer.h"
#include "trainer/schedule.h"

namespace waferloom {

/// What to train, and how.
struct Recipe {
  ModelFactory model;
  std::shared_ptr<const Optimizer> optimizer;
  Schedule schedule;
  std::optional<double> maxGradientNorm;
  std::optional<double> maxGradientValue;
  uint64_t seed = 0;
};

/// A model and its optimizer on one device. Its methods are the training step, written once: on the CPU they compute,
/// and on csx they are what is traced.
class Learner {
 public:
  Learner(Recipe recipe, c10::Device device);

  /// Forward and backward. Adds to each parameter's `grad()` and returns the loss.
  at::Tensor accumulate(const Tensors& batch);
  /// Clips the gradients and takes one optimizer step. Parameters without a gradient stay as they are.
  void update();
  Tensors evaluate(const Tensors& batch);

  const Model& model() const { return *model_; }
  /// Those that are trained, a tied one under its first name.
  const std::vector<Parameter>& parameters() const { return parameters_; }
  /// All that lasts from one step to the next, each tensor once: "model.*", "optimizer.*" and "step".
  Tensors state() const;

 private:
  void clip(const std::vector<Parameter>& parameters) const;

  Recipe recipe_;
  std::shared_ptr<Model> model_;
  Tensors modelState_;
  std::vector<Parameter> parameters_;
  Tensors optimizerState_;
  at::Tensor step_;
};

}  // namespace waferloom
