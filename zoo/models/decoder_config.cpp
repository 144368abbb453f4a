#include "zoo/models/decoder_config.h"

#include <cmath>

namespace waferloom::zoo {

Inputs DecoderConfig::inputs() const {
  using Kind = Input::Kind;
  const bool hasTable = positions == "learned" || positions == "fixed";
  const auto longest = hasTable ? std::optional(Limit{maxPositionEmbeddings, "max_position_embeddings"}) : std::nullopt;
  const std::vector<Extent> tokens = {{maxPositionEmbeddings, "length", longest}};
  const Limit vocabulary = {vocabSize, "vocab_size"};
  return {{"input_ids", Kind::Ids, tokens, vocabulary},
          {"attention_mask", Kind::Mask, tokens},
          {"labels", Kind::Ids, tokens, vocabulary},
          {"attention_span", Kind::Ids, tokens, std::nullopt, /*isOptional=*/true},
          {"position_ids", Kind::Ids, tokens, longest, /*isOptional=*/true}};
}

DecoderSpec DecoderConfig::commonSpec(const Distribution& residual) const {
  DecoderSpec spec;
  spec.positionOffset = positions == "learned" ? positionOffset : 0;
  spec.embeddings = {
      .vocabSize = vocabSize,
      .width = hiddenSize,
      .distribution = embeddingInitializer.value_or(defaultInitializer()),
      .positions = positions,
      .positionCount = maxPositionEmbeddings + spec.positionOffset,
      .heads = numHeads,
      .buckets = buckets,
      .trainsSlopes = trainsSlopes,
      .alibiStretch = scalingFactor,
      .rotary = RotarySpec{headSize(), rotaryChannels(), ropeTheta, scalingType, scalingFactor, scaling}};
  spec.embeddingScale = embeddingsScale;
  spec.layerCount = numHiddenLayers;
  spec.layer = layerSpec(nonlinearity, residual);
  if (windowLength) spec.window = {*windowLength};
  spec.vocabSize = vocabSize;
  if (!shareEmbeddingWeights) spec.head = normal(initializerRange);
  spec.headHasBias = useBiasInOutput;
  spec.logitScale = outputLogitsScale.value_or(logitScale());
  if (lossScaling == "batch_size") spec.lossWeightPerSample = lossWeight;
  spec.hasMetrics = computeEvalMetrics;
  spec.rateGroups = rateGroups("decoder");
  return spec;
}

void DecoderConfig::check() {
  LanguageModelConfig::check();
  require(!outputLogitsScale || !hasMup(), {"output_logits_scale", "mup_base_hidden_size"},
          "cannot be combined with muP's base sizes; use output_logits_alpha");
  if (lossScaling != "batch_size" && isSound({"loss_scaling"}))
    noteWithoutEffect({"loss_weight"}, "without loss_scaling: batch_size");
  if (!isSound({"position_embedding_type"})) return;
  const auto onlyFor = [&](bool applies, const Keys& keys) {
    if (!applies) noteWithoutEffect(keys, fmt::format("with {} positions", positions == "none" ? "no" : positions));
  };
  onlyFor(positions == "learned", {"position_embedding_offset"});
  onlyFor(positions == "relative", {"num_relative_attention_buckets"});
  onlyFor(positions == "alibi", {"alibi_trainable_slopes"});
  onlyFor(positions == "alibi" || positions == "rotary", {"pos_scaling_factor"});
  onlyFor(positions == "rotary", {"rotary_dim", "rope_theta", "pos_scaling_type", "pos_scaling_extra_args"});
  if (positions != "rotary") return;
  if (scalingType == "linear") noteWithoutEffect({"pos_scaling_extra_args"}, "with linear scaling");
  require(scalingType != "yarn" || scaling.given("original_max_position_embeddings"),
          {"pos_scaling_type", "pos_scaling_extra_args"},
          "yarn needs pos_scaling_extra_args.original_max_position_embeddings");
  const int64_t channels = rotaryChannels();
  require(channels > 0 && channels % 2 == 0 && channels <= headSize(),
          {"rotary_dim", "hidden_size", "num_heads", "attention_inner_dim"},
          fmt::format("rotary_dim is {}{}; it must be even, from 2 to a head's size, {}", channels,
                      rotaryDim ? "" : " by default", headSize()));
}

DecoderSpec Gpt2Config::spec() const {
  // What adds to the residual stream starts smaller, the more layers there are to add.
  DecoderSpec spec =
      commonSpec(initializer.value_or(truncatedNormal(initializerRange / std::sqrt(2 * numHiddenLayers))));
  spec.embeddings.vocabSize += extraInputTokens;
  spec.normsEmbeddings = normsEmbeddings;
  spec.embeddingDropout = embeddingDropoutRate;
  spec.layer.dropout = dropoutRate;
  spec.layer.attention.dropout = attentionDropoutRate;
  spec.layer.attention.softCap = scoreCap;
  spec.form.isSandwich = isSandwich;
  spec.form.experts = experts;
  spec.dividesScoresByDepth = dividesScoresByDepth;
  if (spec.window && alternatesWindow) spec.window->parity = windowPattern == "sliding_window_first" ? 0 : 1;
  spec.logitCap = logitCap;
  return spec;
}

Inputs Gpt2Config::inputs() const {
  Inputs all = DecoderConfig::inputs();
  if (extraInputTokens > 0)
    all.front().count = {vocabSize + extraInputTokens, "vocab_size + num_extra_input_vocab_tokens"};
  return all;
}

void Gpt2Config::check() {
  DecoderConfig::check();
  constexpr int64_t kMostExperts = 1 << 16;
  const int64_t allExperts = numHiddenLayers * (experts.count + experts.sharedCount);
  require(allExperts <= kMostExperts, {"num_hidden_layers"},
          fmt::format("gives {} experts in all, and there may be at most {}", allExperts, kMostExperts));
  require(extraInputTokens == 0 || !shareEmbeddingWeights, {"num_extra_input_vocab_tokens", "share_embedding_weights"},
          "needs `share_embedding_weights: false`, since the two tables differ in size");
  if (!windowLength)
    noteWithoutEffect({"sliding_window_every_other_decoder_layer"}, "without attention_sliding_window_length");
  if (!alternatesWindow)
    noteWithoutEffect({"sliding_window_every_other_decoder_layer_pattern"}, "unless layers alternate");
}

GptJConfig::GptJConfig(const Source& source) : DecoderConfig(source) {
  changeDefault("position_embedding_type", positions, "rotary");
  changeDefault("use_ffn_bias", useFfnBias, false);
  changeDefault("scale_qk_dot_by_d", scaleQkDotByD, false);
}

DecoderSpec GptJConfig::spec() const {
  GptJConfig filled = *this;
  const Distribution ofOutputs = outputLayerInitializer.value_or(defaultInitializer());
  filled.ffnInitializer = ffnInitializer.value_or(ofOutputs);
  filled.ffnOutputLayerInitializer = ffnOutputLayerInitializer.value_or(ofOutputs);
  DecoderSpec spec = filled.commonSpec(defaultInitializer());
  spec.embeddingDropout = embeddingDropoutRate;
  spec.layer.dropout = dropoutRate;
  spec.layer.attention.dropout = attentionDropoutRate;
  spec.form.isParallel = true;
  spec.form.sharesNorm = !hasTwoNorms;
  if (spec.window) spec.window->sinks = sinkTokens;
  return spec;
}

void GptJConfig::check() {
  DecoderConfig::check();
  if (!windowLength) noteWithoutEffect({"attention_sink_tokens"}, "without attention_sliding_window_length");
}

}  // namespace waferloom::zoo
