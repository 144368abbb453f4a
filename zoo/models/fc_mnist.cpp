#include "zoo/models/fc_mnist.h"

#include <ATen/ops/dropout.h>

#include "zoo/models/losses.h"

namespace waferloom::zoo {
namespace {

constexpr int64_t kImageSide = 28;
constexpr int64_t kDigits = 10;

class FcMnist final : public Model {
 public:
  FcMnist(const FcMnistConfig& config, c10::Device device, uint64_t seed)
      : activation_(activationNamed(config.activation)), dropout_(config.dropout) {
    Initializer make(device, seed);
    int64_t inputs = kImageSide * kImageSide;
    const auto nextLayer = [&](const std::string& path, int64_t outputs) {
      const double bound = 1 / std::sqrt(inputs);
      const at::Tensor weight = make.uniform({outputs, std::exchange(inputs, outputs)}, -bound, bound);
      return addModule<Linear>(*this, path, weight,
                               config.useBias ? make.uniform({outputs}, -bound, bound) : at::Tensor());
    };
    for (const int64_t width :
         config.hiddenSizes.value_or(std::vector(config.depth.value_or(0), config.hiddenSize.value_or(0))))
      hidden_.push_back(nextLayer(fmt::format("fc_layers.{}", hidden_.size()), width));
    last_ = nextLayer("last_layer", kDigits);
    if (config.computeEvalMetrics) accuracy_ = addModule<AccuracyMetric>(*this, "accuracy_metric", "accuracy");
  }

  Tensors forward(const Tensors& batch) override {
    at::Tensor x = batch.at("inputs").flatten(1);
    for (const std::shared_ptr<Linear>& layer : hidden_)
      x = at::dropout(activation_(layer->forward(x)), dropout_, is_training());
    return classify(last_->forward(x), batch.at("labels"), is_training(), accuracy_.get());
  }

 private:
  Activation activation_;
  double dropout_;
  std::vector<std::shared_ptr<Linear>> hidden_;
  std::shared_ptr<Linear> last_;
  std::shared_ptr<AccuracyMetric> accuracy_;
};

}  // namespace

std::shared_ptr<Model> FcMnistConfig::build(c10::Device device, uint64_t seed) const {
  return std::make_shared<FcMnist>(*this, device, seed);
}

Inputs FcMnistConfig::inputs() const {
  return {{"inputs", Input::Kind::Reals, {{1}, {kImageSide}, {kImageSide}}},
          {"labels", Input::Kind::Ids, {}, Limit{kDigits, "the count of digits"}}};
}

void FcMnistConfig::check() {
  require(!hiddenSizes || std::ssize(*hiddenSizes) <= kMostLayers, {"hidden_sizes"},
          fmt::format("may list at most {} layers", kMostLayers));
  require(
      hiddenSizes ? !depth && !hiddenSize : depth && hiddenSize, {"hidden_sizes", "depth", "hidden_size"},
      hiddenSizes ? "give it or depth with hidden_size, not both" : "needs hidden_sizes, or depth with hidden_size");
}

}  // namespace waferloom::zoo
