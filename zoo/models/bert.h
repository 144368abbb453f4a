#pragma once

#include "zoo/models/transformer_config.h"

namespace waferloom::zoo {

/// BERT's pre-training. Out of training mode the outputs include "logits", those of the masked tokens.
struct BertConfig : LanguageModelConfig {
  explicit BertConfig(const Source& source = {});
  std::string nonlinearity = field("encoder_nonlinearity", nonlinearityType(), "gelu", "Inside a feed-forward network");
  std::optional<std::string> poolerNonlinearity =
      field("pooler_nonlinearity", activationType(), kUnset, "On the first token; by default the encoder's");
  std::optional<std::string> mlmNonlinearity =
      field("mlm_nonlinearity", activationType(), kUnset, "On the masked tokens; likewise");
  double dropoutRate =
      field("dropout_rate", types::belowOne(), 0.1, "On the embeddings, and inside and after each part of a layer");
  double attentionDropoutRate = field("attention_dropout_rate", types::belowOne(),
                                      Derived{dropoutRate, "`dropout_rate`"}, "On attention's weights");
  std::string positions =
      field("position_embedding_type", types::oneOf({"learned", "fixed"}, {"alibi", "relative", "rotary"}), "learned",
            "How the model knows where a token stands");
  bool normsFirst = field("norm_first", types::boolean(), false, "Norms come before each part, not after");
  bool normsEmbeddings = field("embedding_layer_norm", types::boolean(), true, "A norm follows the embeddings");
  bool endsWithNorm = field("use_final_layer_norm", types::boolean(), false, "And the last layer");
  bool skipsNextSentence = field("disable_nsp", types::boolean(), false, "Predicts only masked tokens");
  int64_t segments =
      field("num_segments", types::integer(0, kLargestWidth),
            Derived<int64_t>{skipsNextSentence ? 0 : 2, "2, or 0 with `disable_nsp`"}, "The kinds of `token_type_ids`");
  int64_t paddingId = field("pad_token_id", types::integer(0), 0, "Its embedding gets no gradient from the lookup");
  bool masksPaddedPositions = field("mask_padding_in_positional_embed", types::boolean(), false,
                                    "Positions start after that id, which padding gets, as in RoBERTa");
  bool mlmHasBias = field("use_ffn_bias_in_mlm", types::boolean(), true, "The layer on the masked tokens has a bias");
  bool mlmOutputHasBias = field("use_output_bias_in_mlm", types::boolean(), true, "So has the output layer");
  double mlmLossWeight =
      field("mlm_loss_weight", types::nonNegative(), 1, "A factor on their summed loss over the batch size");
  double labelSmoothing = field("label_smoothing", types::belowOne(), 0,
                                "In training, the share of a label that is spread over all tokens");

  OtherKeys ofOtherPositions = withoutEffect(
      {"alibi_trainable_slopes", "num_relative_attention_buckets", "pos_scaling_factor", "rope_theta", "rotary_dim"},
      "with the positions that are supported");

  std::shared_ptr<Model> build(c10::Device device, uint64_t seed) const override;
  Inputs inputs() const override;

 protected:
  void check() override;
};

}  // namespace waferloom::zoo
