#pragma once

#include "zoo/models/layers.h"
#include "zoo/models/model_config.h"

namespace waferloom::zoo {

/// T5, and with other values the transformer of 2017. Out of training mode the outputs include "logits".
struct T5Config : ModelConfig {
  using ModelConfig::ModelConfig;
  int64_t sourceVocabSize =
      field("src_vocab_size", types::integer(2, kLargestVocabulary), 32128, "The count of tokens that are read");
  int64_t targetVocabSize = field("tgt_vocab_size", types::integer(2, kLargestVocabulary),
                                  Derived{sourceVocabSize, "`src_vocab_size`"}, "And written");
  int64_t extraIds = field("extra_ids", types::integer(0, kLargestVocabulary), 0, "Sentinel tokens, added to both");
  int64_t sourceLength = field("src_max_position_embeddings", widthType(), kRequired,
                               "The length of a source, unless the data says otherwise");
  int64_t targetLength = field("tgt_max_position_embeddings", widthType(), kRequired, "And of a target");
  int64_t width = field("d_model", widthType(), 512, "The width of the residual stream");
  int64_t headSize = field("d_kv", types::integer(1, 4096), 64, "The width of a head");
  int64_t filterSize = field("d_ff", widthType(), 2048, "The width inside a feed-forward network");
  int64_t numHeads = field("num_heads", types::integer(1, 4096), 8, "The heads of each attention");
  int64_t encoderLayers = field("encoder_num_hidden_layers", types::integer(1, kMostLayers), 6, "The encoder's layers");
  int64_t decoderLayers = field("decoder_num_hidden_layers", types::integer(1, kMostLayers),
                                Derived{encoderLayers, "the encoder's"}, "The decoder's");
  std::string positions = field("position_embedding_type", types::oneOf({"relative", "fixed", "learned_absolute"}),
                                "relative", "How the model knows where a token stands");
  int64_t buckets =
      field("relative_attention_num_buckets", types::integer(4, 255), 32, "Of distances, for relative positions");
  std::string norm = field("norm_type", normType(), "rmsnorm", "The kind of every norm");
  double layerNormEpsilon = field("layer_norm_epsilon", types::positive(), 1e-5, "Is added to a norm's variance");
  bool normsFirst =
      field("use_pre_encoder_decoder_layer_norm", types::boolean(), true, "Norms come before each part, not after");
  std::string nonlinearity = field("encoder_nonlinearity", nonlinearityType(), "relu", "Inside a feed-forward network");
  std::string decoderNonlinearity =
      field("decoder_nonlinearity", nonlinearityType(), Derived{nonlinearity, "the encoder's"},
            "The decoder uses the encoder's, as in Model Zoo");
  double dropoutRate =
      field("dropout_rate", types::belowOne(), 0.1, "On attention's weights, and on what each part adds");
  double innerDropoutRate = field("relu_dropout_rate", types::belowOne(), Derived{dropoutRate, "`dropout_rate`"},
                                  "Inside a feed-forward network");
  bool dropsAroundStacks =
      field("use_dropout_outside_residual_path", types::boolean(), true, "Dropout also starts and ends each stack");
  bool dropsEmbeddings =
      field("use_pre_encoder_decoder_dropout", types::boolean(), false, "And follows the embeddings");
  bool useFfnBias = field("use_ffn_bias", types::boolean(), false, "The feed-forward networks have biases");
  bool useProjectionBias =
      field("use_projection_bias_in_attention", types::boolean(), false, "Queries, keys and values have them");
  bool sharesHead =
      field("share_embedding_weights", types::boolean(), true, "The output layer is the decoder's table of tokens");
  bool sharesTokens = field("share_encoder_decoder_embedding", types::boolean(), true, "That table is the encoder's");
  bool dividesScores = field("use_transformer_initialization", types::boolean(), false,
                             "Divides scores by the root of `d_kv`, where T5 starts with smaller queries");
  double initializerFactor = field("initializer_factor", types::positive(), 1, "A factor on the first weights");
  std::string lossScaling =
      field("mlm_loss_scaling", types::oneOf({"batch_size", "num_masked", "precomputed_num_masked"}), "batch_size",
            "The summed loss is divided by one of these; the last weights it by the batch's `loss_weight`");
  double lossWeight = field("lm_loss_weight", types::positive(), 1, "With `batch_size`, a factor on the loss");
  double labelSmoothing = field("label_smoothing", types::belowOne(), 0,
                                "In training, the share of a label that is spread over all tokens");
  OtherKeys ofKernels = withoutEffect({"attention_kernel", "attention_softmax_fp32", "boundary_casting"});
  OtherKeys ofMup =
      unsupported({"mup_base_d_model", "mup_base_d_ff", "mup_base_d_kv", "embeddings_alpha", "output_logits_alpha",
                   "encoder_attention_logits_alpha", "decoder_attention_logits_alpha", "scale_encoder_qk_dot_by_d",
                   "scale_decoder_qk_dot_by_d", "scale_output_logits_by_d"});

  std::shared_ptr<Model> build(c10::Device device, uint64_t seed) const override;
  Inputs inputs() const override;

 protected:
  void check() override;
};

}  // namespace waferloom::zoo
