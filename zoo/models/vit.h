#pragma once

#include "zoo/models/transformer_config.h"

namespace waferloom::zoo {

/// The batch has "inputs" [batch, channels, height, width] and "labels" [batch]. Out of training mode the outputs
/// include "logits".
struct VitConfig : TransformerConfig {
  using Size = std::array<int64_t, 2>;

  explicit VitConfig(const Source& source = {});
  Size imageSize =
      field("image_size", types::pairOf(widthType(), widthType()), Size{224, 224}, "Height and width, in pixels");
  Size patchSize = field("patch_size", types::pairOf(widthType(), widthType()), Size{16, 16}, "Those of a patch");
  int64_t channels = field("num_channels", widthType(), 3, "Values for each pixel");
  int64_t classes = field("num_classes", types::integer(2, kLargestVocabulary), 2, "The count of labels");
  std::string nonlinearity = field("nonlinearity", nonlinearityType(), "gelu", "Inside a feed-forward network");
  double dropoutRate = field("dropout_rate", types::belowOne(), 0.1, "Inside and after each part of a layer");
  double attentionDropoutRate = field("attention_dropout_rate", types::belowOne().orNull(dropoutRate), 0.1,
                                      "On attention's weights. Null means `dropout_rate`");
  double embeddingDropoutRate = field("embedding_dropout_rate", types::belowOne(), 0, "On the embeddings");
  bool convolves = field("use_conv_patchified_embedding", types::boolean(), false,
                         "The projection of patches is stored as a convolution's");
  bool projectionHasBias = field("use_embed_proj_bias", types::boolean(), true, "That projection has a bias");
  bool normsEmbeddings = field("use_post_embed_layer_norm", types::boolean(), false, "A norm follows the embeddings");
  bool normsFirst = field("norm_first", types::boolean(), true, "Norms come before each part, not after");
  bool endsWithNorm = field("use_final_layer_norm", types::boolean(), true, "A norm follows the last layer");
  bool pools = field("use_encoder_pooler_layer", types::boolean(), false, "A dense layer comes before the classifier");
  std::optional<std::string> poolerNonlinearity =
      field("pooler_nonlinearity", activationType(), kUnset, "After it; by default `nonlinearity`");
  bool useBiasInOutput = field("use_bias_in_output", types::boolean(), true, "The classifier has a bias");
  std::string positions = field("position_embedding_type", types::oneOf({"learned"}, {"fixed"}), "learned",
                                "How the model knows where a patch stands");
  bool hasClassToken = field("prepend_cls_token", types::boolean().supportedOnlyAs(true), true,
                             "A learned token comes first, and is classified");
  double depthDropout =
      field("stochastic_depth_drop_prob", types::belowOne().supportedOnlyAs(0), 0, "Drops whole parts of layers");
  OtherKeys refused = unsupported({"freeze", "layerscale_value", "use_dinov2_classifier"});

  std::shared_ptr<Model> build(c10::Device device, uint64_t seed) const override;
  Inputs inputs() const override;

 protected:
  void check() override;
};

}  // namespace waferloom::zoo
