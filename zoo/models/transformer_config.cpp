#include "zoo/models/transformer_config.h"

#include <cmath>

namespace waferloom::zoo {

LayerSpec TransformerConfig::layerSpec(const std::string& nonlinearity) const {
  LayerSpec spec;
  spec.norm = normSpec();
  spec.attention = {.width = hiddenSize,
                    .heads = numHeads,
                    .keyGroups = attentionModule == "multiquery_attention" ? keyGroups.count.value_or(1) : numHeads,
                    .headSize = headSize(),
                    .hasProjectionBias = useProjectionBiasInAttention,
                    .hasOutputBias = useFfnBiasInAttention,
                    .scale = attentionType == "dot_product" ? 1 : 1 / std::sqrt(headSize())};
  spec.feedForward = {
      .width = hiddenSize, .filterWidth = filterSize, .nonlinearity = nonlinearity, .hasBias = useFfnBias};
  spec.attention.query = spec.attention.keyAndValue = spec.attention.output = defaultInitializer();
  spec.feedForward.widening = spec.feedForward.narrowing = defaultInitializer();
  return spec;
}

void TransformerConfig::check() {
  const std::string innerKey = attentionInnerDim ? "attention_inner_dim" : "hidden_size";
  const int64_t inner = attentionInnerDim.value_or(hiddenSize);
  if (isSound({"attention_inner_dim"}))
    require(inner % numHeads == 0, {innerKey, "num_heads"},
            fmt::format("{} ({}) must be a multiple of num_heads ({})", innerKey, inner, numHeads));
  if (attentionModule == "multiquery_attention") {
    require(
        numHeads % keyGroups.count.value_or(1) == 0, {"extra_attention_params", "num_heads"},
        fmt::format("num_heads ({}) must be a multiple of num_kv_groups ({})", numHeads, keyGroups.count.value_or(1)));
  } else if (isSound({"attention_module"})) {
    keyGroups.noteWithoutEffect({"num_kv_groups"}, "without `attention_module: multiquery_attention`");
  }
  if (!hasWideSoftmax)
    noteWithoutEffect({"attention_softmax_fp32"}, "here: precision_opt_level chooses the softmax's type");
}

LayerSpec LanguageModelConfig::layerSpec(const std::string& nonlinearity, const Distribution& residual) const {
  LayerSpec spec = TransformerConfig::layerSpec(nonlinearity);
  AttentionSpec& attention = spec.attention;
  if (scaleQkDotByD) attention.scale *= attention.scale;
  attention.scale *= attentionLogitsAlpha;

  const Distribution inputs = initializer.value_or(defaultInitializer());
  const Distribution outputs = outputLayerInitializer.value_or(hasMup() ? defaultInitializer() : residual);
  const double depth = hasMup() ? 2 * static_cast<double>(numHiddenLayers) : 1;
  attention.query = attention.keyAndValue = scaled(inputs, 1 / std::sqrt(widthRatio()));
  attention.output = scaled(outputs, 1 / std::sqrt(depth * widthRatio()));
  spec.feedForward.widening = scaled(ffnInitializer.value_or(inputs), 1 / std::sqrt(widthRatio()));
  spec.feedForward.narrowing = scaled(ffnOutputLayerInitializer.value_or(hasMup() ? defaultInitializer() : outputs),
                                      1 / std::sqrt(depth * filterRatio()));
  return spec;
}

double LanguageModelConfig::logitScale() const {
  return hasMup() ? outputLogitsAlpha / (scaleOutputLogitsByD ? widthRatio() : std::sqrt(widthRatio())) : 1;
}

std::vector<RateGroup> LanguageModelConfig::rateGroups(const std::string& stack) const {
  const std::string attention = "*.layers.*.self_attn.*.weight";
  const std::string widening = "*.layers.*.0.linear_layer*.weight";
  const std::string router = "*.layers.*.ffn.gate.weight";
  const std::string narrowing = "*.layers.*.1.linear_layer.weight";
  return {{"embedding", {"*embedding*weight"}},
          {stack + "_kernel", {attention, widening, router, narrowing}},
          {stack + "_attention", {attention}, 1 / widthRatio()},
          {stack + "_input_ffn", {widening, router}, 1 / widthRatio()},
          {stack + "_output_ffn", {narrowing}, 1 / filterRatio()}};
}

void LanguageModelConfig::check() {
  TransformerConfig::check();
  const Keys bases = {"mup_base_hidden_size", "mup_base_filter_size"};
  require(mupBaseHiddenSize.has_value() == mupBaseFilterSize.has_value(), bases,
          "muP needs both mup_base_hidden_size and mup_base_filter_size");
  if (!hasMup() && isSound(bases))
    noteWithoutEffect({"output_logits_alpha", "scale_output_logits_by_d"}, "without muP");
  if (attentionType == "dot_product") noteWithoutEffect({"scale_qk_dot_by_d"}, "with `attention_type: dot_product`");
}

}  // namespace waferloom::zoo
