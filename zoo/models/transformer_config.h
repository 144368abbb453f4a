// The keys that decoders, BERT and the vision transformer have in common.
#pragma once

#include "zoo/models/blocks.h"
#include "zoo/models/model_config.h"

namespace waferloom::zoo {

struct KeyGroupsConfig : Config {
  using Config::Config;
  std::optional<int64_t> count =
      field("num_kv_groups", widthType(), kUnset, "Keys and values, each shared by a run of heads; by default 1");
};

struct TransformerConfig : ModelConfig {
  using ModelConfig::ModelConfig;
  int64_t hiddenSize = field("hidden_size", widthType(), 768, "The width of the residual stream");
  int64_t filterSize = field("filter_size", widthType(), 3072, "The width inside a feed-forward network");
  int64_t numHiddenLayers = field("num_hidden_layers", types::integer(1, kMostLayers), 12, "The count of layers");
  int64_t numHeads = field("num_heads", widthType(), 12, "The heads of each attention");
  std::optional<int64_t> attentionInnerDim =
      field("attention_inner_dim", widthType(), kUnset, "The width of all heads together; by default `hidden_size`");
  std::string attentionType = field("attention_type", types::oneOf({"scaled_dot_product", "dot_product"}),
                                    "scaled_dot_product", "Whether scores are divided by the root of a head's size");
  std::string attentionModule = field("attention_module", types::oneOf({"aiayn_attention", "multiquery_attention"}),
                                      "aiayn_attention", "Each head has its own keys and values, or they are shared");
  KeyGroupsConfig keyGroups = section<KeyGroupsConfig>("extra_attention_params", "For `multiquery_attention`");
  bool useProjectionBiasInAttention =
      field("use_projection_bias_in_attention", types::boolean(), true, "Queries, keys and values have biases");
  bool useFfnBiasInAttention = field("use_ffn_bias_in_attention", types::boolean(), true, "Attention's output has one");
  bool useFfnBias = field("use_ffn_bias", types::boolean(), true, "The feed-forward networks have them");
  std::string norm = field("norm_type", normType(), "layernorm", "The kind of every norm");
  double layerNormEpsilon = field("layer_norm_epsilon", types::positive(), 1e-5, "Is added to a norm's variance");
  double initializerRange = field("initializer_range", types::positive(), 0.02,
                                  "The deviation of the default initializer, a normal cut off at two");
  bool hasWideSoftmax =
      field("attention_softmax_fp32", types::boolean(), true, "`false` has no effect: `precision` chooses the type");
  OtherKeys ofKernels = withoutEffect({"attention_kernel", "boundary_casting"});

  int64_t headSize() const { return attentionInnerDim.value_or(hiddenSize) / numHeads; }
  NormSpec normSpec() const { return {norm, hiddenSize, layerNormEpsilon}; }
  Distribution defaultInitializer() const { return truncatedNormal(initializerRange); }
  /// With the default initializer everywhere, and no dropout.
  LayerSpec layerSpec(const std::string& nonlinearity) const;

 protected:
  void check() override;
};

/// Those with a vocabulary, which may be parametrised by muP.
struct LanguageModelConfig : TransformerConfig {
  using TransformerConfig::TransformerConfig;
  int64_t vocabSize = field("vocab_size", types::integer(2, kLargestVocabulary), 50257, "The count of tokens");
  int64_t maxPositionEmbeddings =
      field("max_position_embeddings", widthType(), 1024, "The length of a sample, unless the data says otherwise");
  bool shareEmbeddingWeights =
      field("share_embedding_weights", types::boolean(), true, "The output layer is the table of tokens");
  std::optional<Distribution> embeddingInitializer =
      field("embedding_initializer", initializerType(), kUnset, "For tokens and positions");
  std::optional<Distribution> initializer =
      field("initializer", initializerType(), kUnset, "For queries, keys and values");
  std::optional<Distribution> outputLayerInitializer =
      field("output_layer_initializer", initializerType(), kUnset, "For attention's output");
  std::optional<Distribution> ffnInitializer =
      field("ffn_initializer", initializerType(), kUnset, "For the first matrices of a feed-forward network");
  std::optional<Distribution> ffnOutputLayerInitializer =
      field("ffn_output_layer_initializer", initializerType(), kUnset, "For its last");
  std::optional<double> mupBaseHiddenSize =
      field("mup_base_hidden_size", types::positive(), kUnset, "Turns muP on: the width of the model that was tuned");
  std::optional<double> mupBaseFilterSize =
      field("mup_base_filter_size", types::positive(), kUnset, "And its `filter_size`");
  double embeddingsScale = field("embeddings_scale", types::positive(), 1, "A factor on the embeddings");
  double attentionLogitsAlpha = field("attention_logits_alpha", types::positive(), 1, "A factor on attention's scores");
  bool scaleQkDotByD = field("scale_qk_dot_by_d", types::boolean(), Derived{hasMup(), "true under muP"},
                             "Divides scores by a head's size, not its root");
  double outputLogitsAlpha = field("output_logits_alpha", types::positive(), 1, "Under muP, a factor on the logits");
  bool scaleOutputLogitsByD = field("scale_output_logits_by_d", types::boolean(), true,
                                    "Under muP, divides them by the ratio of widths, not its root");

  bool hasMup() const { return mupBaseHiddenSize && mupBaseFilterSize; }
  /// With the initializers that were given, and muP's scales. `residual` is for what adds to the stream, if none was.
  LayerSpec layerSpec(const std::string& nonlinearity, const Distribution& residual) const;
  double logitScale() const;
  /// `stack` is "decoder" or "encoder".
  std::vector<RateGroup> rateGroups(const std::string& stack) const;

 protected:
  void check() override;

 private:
  double widthRatio() const { return hasMup() ? static_cast<double>(hiddenSize) / *mupBaseHiddenSize : 1; }
  double filterRatio() const { return hasMup() ? static_cast<double>(filterSize) / *mupBaseFilterSize : 1; }
};

}  // namespace waferloom::zoo
