// Trains a module of your own on the simulated wafer, with checkpoints and a callback. Run it again, and it resumes.
//
//   ./dev run custom-model [MODEL_DIR]
#include <ATen/ATen.h>
#include <torch/nn/modules/linear.h>

#include "trainer/callbacks/catalog.h"
#include "trainer/trainer.h"

using namespace waferloom;

namespace {

/// Tells whether a point lies within a circle.
class Classifier final : public Model {
 public:
  Tensors forward(const Tensors& batch) override {
    const at::Tensor logits = output_(hidden_(batch.at("point")).relu());
    if (!is_training()) accuracy_->update(batch.at("label"), logits.argmax(1));
    return {{"loss", at::cross_entropy_loss(logits, batch.at("label"))}};
  }

 private:
  torch::nn::Linear hidden_ = register_module("hidden", torch::nn::Linear(2, 32));
  torch::nn::Linear output_ = register_module("output", torch::nn::Linear(32, 2));
  std::shared_ptr<AccuracyMetric> accuracy_ = register_module("accuracy", std::make_shared<AccuracyMetric>("accuracy"));
};

class StopWhenGoodEnough final : public Callback {
 public:
  void onValidateEnd(Trainer& trainer) override {
    if (trainer.progress().loss < 0.05) trainer.stop();
  }
};

std::shared_ptr<Dataset> points(int64_t count) {
  const at::Tensor point = at::randn({count, 2});
  return std::make_shared<TensorDataset>(
      Tensors{{"point", point}, {"label", (point.square().sum(1) < 1.4).to(at::kLong)}});
}

}  // namespace

int main(int argc, char** argv) try {
  at::manual_seed(0);
  const DataLoader training(points(4096), /*batchSize=*/64, /*shuffleSeed=*/0);
  const DataLoader validation(points(512), /*batchSize=*/256);

  Callbacks callbacks = defaultCallbacks();
  callbacks.push_back(std::make_shared<StopWhenGoodEnough>());
  Trainer trainer(
      {.model = std::make_shared<Classifier>(),
       .optimizer = Optimizer("AdamW", {{"weight_decay", 0.01}}),
       .schedulers = {Scheduler("StepLR", {{"initial_learning_rate", 0.02}, {"step_size", 100}, {"gamma", 0.5}})},
       .precision = {.half = HalfType::Bfloat16, .maxGradientNorm = 1.0},
       .loop = {.numSteps = 200, .evalFrequency = 100},
       .logging = {.logSteps = 50},
       .callbacks = callbacks,
       .loggers = defaultLoggers(),
       .seed = 1,
       .backend = {.device = DeviceKind::Csx, .modelDir = argc > 1 ? argv[1] : "model_dir/custom"},
       .checkpoint = {.steps = 100}});
  trainer.fit(training, {validation});
} catch (const Dismissed&) {
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
