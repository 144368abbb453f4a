#pragma once

#include "trainer/step/model.h"
#include "zoo/models/blocks.h"
#include "zoo/models/embeddings.h"

namespace waferloom::zoo {

/// A query sees the last `length` keys, itself among them, and the first `sinks`.
struct Window {
  int64_t length = 0;
  int64_t sinks = 0;
  /// If set, only the layers with this remainder after division by 2 have the window.
  std::optional<int64_t> parity;
};

/// Every model from GPT-2 to Mixtral and Falcon. zoo/models/decoder_config.h makes one from Model Zoo's keys.
struct DecoderSpec {
  EmbeddingSpec embeddings;
  int64_t positionOffset = 0;
  bool normsEmbeddings = false;
  double embeddingScale = 1;
  double embeddingDropout = 0;

  int64_t layerCount = 0;
  LayerSpec layer;
  DecoderForm form;
  bool dividesScoresByDepth = false;
  std::optional<Window> window;

  int64_t vocabSize = 0;
  /// Absent if the output layer is the table of tokens.
  std::optional<Distribution> head;
  bool headHasBias = false;
  double logitScale = 1;
  std::optional<double> logitCap;
  /// Absent: the loss is the mean over counted tokens. Present: their sum over the batch size, times this.
  std::optional<double> lossWeightPerSample;
  bool hasMetrics = true;
  std::vector<RateGroup> rateGroups;
};

/// The batch has "input_ids", "labels" (already shifted) and "attention_mask" (which only weights the loss), each
/// [batch, length]; packed data adds "position_ids" and "attention_span". Out of training mode the outputs include
/// "logits".
std::shared_ptr<Model> makeDecoder(DecoderSpec spec, c10::Device device, uint64_t seed);

}  // namespace waferloom::zoo
