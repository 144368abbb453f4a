#pragma once

#include "zoo/models/layers.h"
#include "zoo/models/model_config.h"

namespace waferloom::zoo {

/// The batch has "inputs" [batch, 1, 28, 28] and "labels" [batch]. Out of training mode the outputs include "logits".
struct FcMnistConfig : ModelConfig {
  using ModelConfig::ModelConfig;
  std::optional<std::vector<int64_t>> hiddenSizes =
      field("hidden_sizes", types::listOf(widthType()), kUnset, "The width of each hidden layer");
  std::optional<int64_t> depth = field("depth", types::integer(0, kMostLayers), kUnset, "Or else their count");
  std::optional<int64_t> hiddenSize = field("hidden_size", widthType(), kUnset, "And the width of them all");
  std::string activation =
      field("activation_fn", activationType().orNull("linear"), "linear", "After each hidden layer");
  double dropout = field("dropout", types::belowOne(), 0, "After that");
  bool useBias = field("use_bias", types::boolean(), true, "The layers have biases");
  OtherKeys ofPrecision = withoutEffect({"to_float16"}, "here: `precision` chooses the type");
  OtherKeys refused = unsupported({"disable_softmax"});

  std::shared_ptr<Model> build(c10::Device device, uint64_t seed) const override;
  Inputs inputs() const override;

 protected:
  void check() override;
};

}  // namespace waferloom::zoo
