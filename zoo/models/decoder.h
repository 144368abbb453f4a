#pragma once

#include "trainer/step/model.h"
#include "zoo/layers.h"

namespace waferloom::zoo {

/// Model Zoo's decoder as GPT-2 uses it. The fields are its config keys, with its defaults.
struct Gpt2Config {
  int64_t vocabSize = 50257;
  int64_t hiddenSize = 768;
  int64_t filterSize = 3072;
  int64_t numHiddenLayers = 12;
  int64_t numHeads = 12;
  int64_t maxPositionEmbeddings = 1024;
  bool shareEmbeddingWeights = true;
  bool useProjectionBiasInAttention = true;
  bool useFfnBiasInAttention = true;
  bool useFfnBias = true;
  bool useBiasInOutput = false;
  bool scaleAttention = true;
  Activation nonlinearity = readActivation(std::nullopt, "gelu");
  double layerNormEpsilon = 1e-5;
  double dropoutRate = 0.1;
  double attentionDropoutRate = 0.1;
  double embeddingDropoutRate = 0.1;
  double initializerRange = 0.02;
  /// Absent: the loss is the mean over counted tokens. Present: their sum over the batch size, times this.
  std::optional<double> lossWeightPerSample;
  bool computeEvalMetrics = true;

  static Gpt2Config read(YamlMap& model);
};

/// The batch has "input_ids", "labels" (already shifted) and "attention_mask" (which only weights the loss), each
/// [batch, length]. Out of training mode the outputs include "logits".
std::shared_ptr<Model> makeGpt2(const Gpt2Config& config, c10::Device device, uint64_t seed);

}  // namespace waferloom::zoo
