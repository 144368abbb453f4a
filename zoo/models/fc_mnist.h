#pragma once

#include "trainer/step/model.h"
#include "zoo/layers.h"

namespace waferloom::zoo {

inline constexpr int64_t kMnistSide = 28;
inline constexpr int64_t kMnistClasses = 10;

/// Model Zoo's multilayer perceptron for 28x28 images in ten classes.
struct FcMnistConfig {
  std::vector<int64_t> hiddenSizes;
  Activation activation = readActivation(std::nullopt, "linear");
  double dropout = 0;
  bool useBias = true;
  bool computeEvalMetrics = true;

  static FcMnistConfig read(YamlMap& model);
};

/// The batch has "inputs" [batch, 1, 28, 28] and "labels" [batch]. Out of training mode the outputs include "logits".
std::shared_ptr<Model> makeFcMnist(const FcMnistConfig& config, c10::Device device, uint64_t seed);

}  // namespace waferloom::zoo
