#pragma once

#include "zoo/models/decoder.h"
#include "zoo/models/transformer_config.h"

namespace waferloom::zoo {

/// What GPT-2's and GPT-J's families have in common.
struct DecoderConfig : LanguageModelConfig {
  using LanguageModelConfig::LanguageModelConfig;
  std::string nonlinearity = field("nonlinearity", nonlinearityType(), "gelu", "Inside a feed-forward network");
  std::string positions =
      field("position_embedding_type",
            types::oneOf({"learned", "fixed", "relative", "rotary", "alibi", "none"}).orNull("none"), "learned",
            "How the model knows where a token stands");
  int64_t positionOffset =
      field("position_embedding_offset", types::integer(0, kLargestWidth), 0, "The row of the first learned position");
  int64_t buckets =
      field("num_relative_attention_buckets", types::integer(2, 255), 32, "Of distances, for relative positions");
  bool trainsSlopes = field("alibi_trainable_slopes", types::boolean(), false, "ALiBi's slopes are learned");
  std::optional<int64_t> rotaryDim =
      field("rotary_dim", widthType().where("even", [](int64_t count) { return count % 2 == 0; }), kUnset,
            "The channels of a head that turn; by default a quarter");
  double ropeTheta =
      field("rope_theta", types::number({.lowest = 1, .lowestExcluded = true}), 10000, "The base of their frequencies");
  std::string scalingType = field("pos_scaling_type", types::oneOf({"linear", "llama3", "yarn"}, {"longrope"}),
                                  "linear", "How rotary positions are stretched");
  double scalingFactor = field("pos_scaling_factor", types::positive(), 1, "By how much; also for ALiBi");
  RotaryScalingConfig scaling = section<RotaryScalingConfig>("pos_scaling_extra_args", "For `llama3` and `yarn`");
  std::optional<int64_t> windowLength =
      field("attention_sliding_window_length", widthType(), kUnset, "A token sees only this many, itself among them");
  bool useBiasInOutput = field("use_bias_in_output", types::boolean(), false, "The output layer has a bias");
  std::optional<double> outputLogitsScale =
      field("output_logits_scale", types::positive(), kUnset, "A factor on the logits, from before the muP keys");
  std::string lossScaling = field("loss_scaling", types::oneOf({"num_tokens", "batch_size"}), "num_tokens",
                                  "What the summed loss is divided by");
  double lossWeight = field("loss_weight", types::positive(), 1, "With `batch_size`, a factor on the loss");
  OtherKeys ofGeneration = withoutEffect(
      {"start_token", "stop_sequences", "max_tokens", "temperature", "top_k", "top_p", "loop_dim"}, "in training");
  OtherKeys ofRotaryKernels = withoutEffect({"fold_rope_consts"});
  OtherKeys refused = unsupported({"attention_qk_norm_layer", "constant_pos_embedding", "cross_attention_layers",
                                   "fixed_sparse_attention", "memory_tokens", "rel_distance_mode",
                                   "use_experimental_flex_api", "use_sink_token"});

  virtual DecoderSpec spec() const = 0;
  std::shared_ptr<Model> build(c10::Device device, uint64_t seed) const override {
    return makeDecoder(spec(), device, seed);
  }
  Inputs inputs() const override;

 protected:
  /// All that these keys decide. `residual` is the default initializer of what adds to the stream.
  DecoderSpec commonSpec(const Distribution& residual) const;
  void check() override;

 private:
  int64_t rotaryChannels() const { return rotaryDim.value_or(hiddenSize / numHeads / 4); }
};

struct Gpt2Config : DecoderConfig {
  using DecoderConfig::DecoderConfig;
  double dropoutRate = field("dropout_rate", types::belowOne(), 0.1, "On what attention and feed-forward add");
  double attentionDropoutRate = field("attention_dropout_rate", types::belowOne().orNull(dropoutRate), 0.1,
                                      "On attention's weights. Null means `dropout_rate`");
  double embeddingDropoutRate = field({"embedding_dropout_rate", "embd_pdrop"}, types::belowOne(),
                                      Derived{dropoutRate, "`dropout_rate`"}, "On the embeddings");
  int64_t extraInputTokens = field("num_extra_input_vocab_tokens", types::integer(0, kLargestVocabulary), 0,
                                   "Tokens that are read but never predicted");
  bool normsEmbeddings = field("embedding_layer_norm", types::boolean(), false, "A norm follows the embeddings");
  bool isSandwich =
      field("norm_first_sandwich", types::boolean(), false, "A norm also follows attention and feed-forward");
  bool dividesScoresByDepth =
      field("scale_qk_dot_by_layer_idx", types::boolean(), false, "Divides the scores of layer i by i + 1");
  std::optional<double> scoreCap =
      field("attention_logit_softcapping", types::positive(), kUnset, "Attention's scores approach this at most");
  std::optional<double> logitCap = field("final_logit_softcapping", types::positive(), kUnset, "Likewise the logits");
  bool alternatesWindow = field("sliding_window_every_other_decoder_layer", types::boolean(), false,
                                "Only every other layer has the window");
  std::string windowPattern =
      field("sliding_window_every_other_decoder_layer_pattern",
            types::oneOf({"full_attention_first", "sliding_window_first"}), "full_attention_first", "Which ones");
  ExpertsConfig experts = section<ExpertsConfig>({"moe", "moe_params"}, "A mixture of experts");
  OtherKeys ofMasks = withoutEffect({"attention_sink_tokens", "attention_chunk_size",
                                     "attention_vertical_column_spacing", "attention_vertical_column_width"},
                                    "here, as in Model Zoo");

  DecoderSpec spec() const override;
  Inputs inputs() const override;

 protected:
  void check() override;
};

/// Model Zoo gives GPT-3, LLaMA and their kin GPT-2's keys and defaults.
struct Gpt3Config : Gpt2Config {
  using Gpt2Config::Gpt2Config;
};

struct GptJConfig : DecoderConfig {
  explicit GptJConfig(const Source& source = {});
  double dropoutRate = field({"residual_dropout_rate", "dropout_rate"}, types::belowOne(), 0.1,
                             "On what attention and feed-forward add");
  double attentionDropoutRate = field("attention_dropout_rate", types::belowOne().orNull(dropoutRate), 0.1,
                                      "On attention's weights. Null means `dropout_rate`");
  double embeddingDropoutRate =
      field({"embedding_dropout_rate", "embd_pdrop"}, types::belowOne(), 0.1, "On the embeddings");
  bool hasTwoNorms =
      field("use_untied_layer_norm", types::boolean(), false, "Attention and feed-forward each have their own norm");
  int64_t sinkTokens = field("attention_sink_tokens", types::integer(0, kLargestWidth).orNull(0), 0,
                             "The first tokens, which stay visible beyond a window");
  OtherKeys alsoRefused = unsupported({"attention_chunk_size", "attention_vertical_column_spacing",
                                       "attention_vertical_column_width", "moe", "moe_params"});

  DecoderSpec spec() const override;

 protected:
  void check() override;
};

}  // namespace waferloom::zoo
