#include <fmt/format.h>

#include "zoo/gpt2.h"

namespace waferloom::zoo {
namespace {

/// The keys with which Model Zoo's decoder class becomes the other members of its family.
void refuseOtherDecoders(YamlMap& model) {
  if (model.isExplicitlyNull("position_embedding_type"))
    model.value().unsupported("position_embedding_type is null; waferloom supports only learned");
  for (const auto& [key, value] :
       {std::pair("position_embedding_type", "learned"), std::pair("position_embedding_offset", "0"),
        std::pair("norm_type", "layernorm"), std::pair("attention_module", "aiayn_attention"),
        std::pair("attention_softmax_fp32", "true"), std::pair("embedding_layer_norm", "false"),
        std::pair("norm_first_sandwich", "false"), std::pair("scale_qk_dot_by_d", "false"),
        std::pair("scale_qk_dot_by_layer_idx", "false"), std::pair("sliding_window_every_other_decoder_layer", "false"),
        std::pair("embeddings_scale", "1"), std::pair("attention_logits_alpha", "1"),
        std::pair("num_extra_input_vocab_tokens", "0")})
    model.refuseUnless(key, value);
  model.refuse({"attention_inner_dim", "attention_logit_softcapping", "attention_qk_norm_layer",
                "attention_sliding_window_length", "embedding_initializer", "extra_attention_params", "ffn_initializer",
                "ffn_output_layer_initializer", "final_logit_softcapping", "fixed_sparse_attention", "initializer",
                "moe", "moe_params", "mup_base_filter_size", "mup_base_hidden_size", "output_layer_initializer",
                "output_logits_scale"});
  model.acceptWithoutEffect({"alibi_trainable_slopes", "attention_kernel", "boundary_casting", "fold_rope_consts",
                             "num_relative_attention_buckets", "output_logits_alpha", "pos_scaling_extra_args",
                             "pos_scaling_factor", "pos_scaling_type", "rope_theta", "rotary_dim",
                             "scale_output_logits_by_d"});
}

}  // namespace

Gpt2Config Gpt2Config::read(YamlMap& model) {
  constexpr int64_t kLargestVocabulary = 512000;
  Gpt2Config config;
  const auto count = [&](const std::string& key, int64_t& field, int64_t highest, int64_t lowest = 1) {
    field = model.integer(key, field, lowest, highest);
  };
  count("vocab_size", config.vocabSize, kLargestVocabulary, 2);
  count("hidden_size", config.hiddenSize, kLargestWidth);
  count("filter_size", config.filterSize, kLargestWidth);
  count("num_hidden_layers", config.numHiddenLayers, kMostLayers);
  count("num_heads", config.numHeads, kLargestWidth);
  count("max_position_embeddings", config.maxPositionEmbeddings, kLargestWidth);
  if (config.hiddenSize % config.numHeads != 0)
    model.value().invalid(
        fmt::format("hidden_size ({}) must be a multiple of num_heads ({})", config.hiddenSize, config.numHeads));

  const auto flag = [&](const std::string& key, bool& field) { field = model.boolean(key, field); };
  flag("share_embedding_weights", config.shareEmbeddingWeights);
  flag("use_projection_bias_in_attention", config.useProjectionBiasInAttention);
  flag("use_ffn_bias_in_attention", config.useFfnBiasInAttention);
  flag("use_ffn_bias", config.useFfnBias);
  flag("use_bias_in_output", config.useBiasInOutput);
  flag("compute_eval_metrics", config.computeEvalMetrics);

  if (const std::optional<YamlValue> type = model.find("attention_type"))
    config.scaleAttention = type->oneOf({"scaled_dot_product", "dot_product"}) == "scaled_dot_product";
  config.nonlinearity = readActivation(model.find("nonlinearity"), "gelu");
  config.layerNormEpsilon = model.number("layer_norm_epsilon", config.layerNormEpsilon, Bounds::positive());
  config.initializerRange = model.number("initializer_range", config.initializerRange, Bounds::positive());

  config.dropoutRate = model.number("dropout_rate", config.dropoutRate, Bounds::belowOne());
  if (model.isExplicitlyNull("attention_dropout_rate")) config.attentionDropoutRate = config.dropoutRate;
  config.attentionDropoutRate = model.number("attention_dropout_rate", config.attentionDropoutRate, Bounds::belowOne());
  const std::optional<YamlValue> embeddingRate = model.find("embedding_dropout_rate", "embd_pdrop");
  config.embeddingDropoutRate = embeddingRate ? embeddingRate->number(Bounds::belowOne()) : config.dropoutRate;

  const std::optional<YamlValue> scaling = model.find("loss_scaling");
  if (scaling && scaling->oneOf({"num_tokens", "batch_size"}) == "batch_size") {
    config.lossWeightPerSample = model.number("loss_weight", 1, Bounds::positive());
  } else {
    model.acceptWithoutEffect({"loss_weight"}, "without loss_scaling: batch_size");
  }
  refuseOtherDecoders(model);
  return config;
}

}  // namespace waferloom::zoo
