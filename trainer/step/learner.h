#pragma once

#include <optional>

#include "trainer/step/metrics.h"
#include "trainer/step/optimization.h"
#include "trainer/step/sparsity.h"

namespace waferloom {

/// What to train, and how.
struct Recipe {
  ModelFactory model;
  /// Absent if the model is only validated.
  std::optional<Optimizer> optimizer;
  std::vector<Scheduler> schedulers;
  Precision precision;
  /// Each batch's loss is divided by this.
  int64_t batchesPerUpdate = 1;
  uint64_t seed = 0;
  Hooks hooks;
  /// The first that selects a parameter masks it.
  std::vector<SparsityConfig> sparsity;
};

struct Mask {
  /// As the model's state has it.
  std::string name;
  at::Tensor kept;
  Parameter parameter;
  /// Its place in `Recipe::sparsity`.
  size_t algorithm = 0;
};

/// Values of a step, and what is to be done with them on the host once that step has run.
struct StepClosure {
  Tensors values;
  std::function<void(const Tensors&)> use;
};

/// A model and its optimizer on one device. Its methods are the steps, written once: on the CPU they compute, and on
/// csx they are what is traced.
class Learner {
 public:
  Learner(Recipe recipe, c10::Device device);

  /// Forward and backward. Adds to each parameter's `grad()`, and returns those outputs that are scalars.
  Tensors accumulate(const Tensors& batch);
  void update();
  /// Once it has run: whether the last update changed nothing but the loss scale.
  bool wasUpdateSkipped() const { return wasUpdateSkipped_; }
  /// Feeds the metrics, and returns those outputs that are scalars.
  Tensors validate(const Tensors& batch);
  /// The model's outputs out of training mode, without any hook.
  Tensors infer(const Tensors& batch);

  /// For code inside a step.
  void defer(StepClosure closure);
  std::vector<StepClosure> takeClosures() { return std::exchange(closures_, {}); }

  const Recipe& recipe() const { return recipe_; }
  c10::Device device() const { return device_; }
  Model& model() { return *model_; }
  const std::vector<std::shared_ptr<Metric>>& metrics() const { return metrics_; }
  bool canTrain() const { return optimization_.has_value(); }
  Optimization& optimization();
  /// Those that are trained, if any are.
  std::vector<Parameter> parameters() const {
    return canTrain() ? optimization_->parameters() : std::vector<Parameter>();
  }

  /// They start full. trainer/sparsifier.h gives them their values.
  const std::vector<Mask>& masks() const { return masks_; }

  /// Parameters and buffers in the model's order, a tied one under each of its names, and then the masks.
  const std::vector<std::pair<std::string, at::Tensor>>& modelTensors() const { return modelTensors_; }
  /// All that lasts from one step to the next, each tensor once.
  Tensors state() const;

 private:
  void addMasks();
  void requireUseOf(size_t algorithm) const;
  Tensors forward(const Tensors& batch);
  Tensors forwardWithHooks(Tensors batch);

  Recipe recipe_;
  c10::Device device_;
  std::shared_ptr<Model> model_;
  std::vector<std::pair<std::string, at::Tensor>> modelTensors_;
  std::vector<std::shared_ptr<Metric>> metrics_;
  std::optional<Optimization> optimization_;
  std::vector<Mask> masks_;
  std::vector<StepClosure> closures_;
  bool wasUpdateSkipped_ = false;
};

/// Seeds PyTorch's own generator, from which stock modules draw their weights, and dropout on the CPU its masks.
void seedHostGenerator(uint64_t seed);

}  // namespace waferloom
