#include "zoo/fc_mnist.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/dropout.h>

#include "trainer/step/metrics.h"

namespace waferloom::zoo {
namespace {

class FcMnist final : public Model {
 public:
  FcMnist(FcMnistConfig config, c10::Device device, uint64_t seed) : config_(std::move(config)) {
    Initializer initializer(device, seed);
    int64_t inputs = kMnistSide * kMnistSide;
    const auto nextLayer = [&](int64_t outputs) {
      const double bound = 1 / std::sqrt(inputs);
      const at::Tensor weight = initializer.uniform({outputs, std::exchange(inputs, outputs)}, bound);
      return std::make_shared<Linear>(weight, config_.useBias ? initializer.uniform({outputs}, bound) : at::Tensor());
    };
    const std::shared_ptr<Group> layers = addGroup(*this, "fc_layers");
    for (const int64_t width : config_.hiddenSizes)
      hidden_.push_back(layers->register_module(std::to_string(hidden_.size()), nextLayer(width)));
    last_ = register_module("last_layer", nextLayer(kMnistClasses));
    if (config_.computeEvalMetrics)
      accuracy_ = register_module("accuracy_metric", std::make_shared<AccuracyMetric>("accuracy"));
  }

  Tensors forward(const Tensors& batch) override {
    at::Tensor x = batch.at("inputs").flatten(1);
    for (const std::shared_ptr<Linear>& layer : hidden_)
      x = at::dropout(config_.activation(layer->forward(x)), config_.dropout, is_training());
    const at::Tensor logits = last_->forward(x);
    const at::Tensor labels = batch.at("labels").to(at::kLong);
    Tensors outputs = {{"loss", at::cross_entropy_loss(logits, labels)}};
    if (is_training()) return outputs;
    outputs["logits"] = logits;
    if (accuracy_) accuracy_->update(labels, logits.argmax(1));
    return outputs;
  }

 private:
  FcMnistConfig config_;
  std::vector<std::shared_ptr<Linear>> hidden_;
  std::shared_ptr<Linear> last_;
  std::shared_ptr<AccuracyMetric> accuracy_;
};

}  // namespace

FcMnistConfig FcMnistConfig::read(YamlMap& model) {
  FcMnistConfig config;
  if (const std::optional<YamlValue> sizes = model.find("hidden_sizes")) {
    for (const YamlValue& size : sizes->items()) config.hiddenSizes.push_back(size.integer(1, kLargestWidth));
    if (model.find("depth") || model.find("hidden_size")) sizes->invalid("give it or depth with hidden_size, not both");
  } else {
    const int64_t depth = model.require("depth").integer(0, kMostLayers);
    config.hiddenSizes.assign(depth, model.require("hidden_size").integer(1, kLargestWidth));
  }
  config.activation = readActivation(model.find("activation_fn"), "linear");
  config.dropout = model.number("dropout", 0, Bounds::belowOne());
  config.useBias = model.boolean("use_bias", true);
  config.computeEvalMetrics = model.boolean("compute_eval_metrics", true);
  model.refuseUnless("disable_softmax", "false");
  model.acceptWithoutEffect({"to_float16"}, "here: `precision` chooses the type");
  return config;
}

std::shared_ptr<Model> makeFcMnist(const FcMnistConfig& config, c10::Device device, uint64_t seed) {
  return std::make_shared<FcMnist>(config, device, seed);
}

}  // namespace waferloom::zoo
