#include "zoo/models/vit.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/dropout.h>
#include <ATen/ops/where.h>
#include <fmt/ranges.h>

#include "frontend/scope.h"
#include "zoo/models/losses.h"

namespace waferloom::zoo {
namespace {

class PatchEmbeddings : public torch::nn::Module {
 public:
  PatchEmbeddings(Initializer& make, const VitConfig& config)
      : patchSize_(config.patchSize), convolves_(config.convolves) {
    const Distribution draw = config.defaultInitializer();
    const auto [height, width] = patchSize_;
    classToken_ = register_parameter("cls_embedding", draw(make, {config.hiddenSize}));
    const at::Tensor weight = convolves_ ? draw(make, {config.hiddenSize, config.channels, height, width})
                                         : draw(make, {config.hiddenSize, config.channels * height * width});
    projection_ = addModule<Linear>(*this, "linear_proj", make, weight, config.projectionHasBias);
    const int64_t patches = config.imageSize[0] / height * (config.imageSize[1] / width);
    positions_ = addModule<Embedding>(*this, "position_embeddings", draw(make, {patches + 1, config.hiddenSize}));
    if (config.normsEmbeddings) norm_ = addModule<Norm>(*this, "post_embed_ln", make, config.normSpec());
  }

  at::Tensor forward(const at::Tensor& images) const {
    const csx::Scope scope("embedding_layer");
    // A convolution whose stride is its size is a product with each patch, flattened with the channels first.
    const at::Tensor grid = images.unflatten(3, {-1, patchSize_[1]}).unflatten(2, {-1, patchSize_[0]});
    const at::Tensor patches = convolves_ ? grid.permute({0, 2, 4, 1, 3, 5}) : grid.permute({0, 2, 4, 3, 5, 1});
    const at::Tensor projected = projection_->forward(patches.flatten(3).flatten(1, 2)).to(at::kFloat);
    const at::Tensor tokens = at::cat({classToken_.expand({images.size(0), 1, -1}), projected}, 1);
    // The class token comes first, but has the last position.
    const at::Tensor places = indicesUpTo(tokens.size(1), images);
    const at::Tensor rows = at::where(places == 0, projected.size(1), places - 1);
    const at::Tensor embedded = tokens + positions_->forward(rows.expand({images.size(0), -1}));
    return norm_ ? norm_->forward(embedded) : embedded;
  }

 private:
  VitConfig::Size patchSize_;
  bool convolves_;
  at::Tensor classToken_;
  std::shared_ptr<Linear> projection_;
  std::shared_ptr<Embedding> positions_;
  std::shared_ptr<Norm> norm_;
};

class VisionTransformer final : public Model {
 public:
  VisionTransformer(VitConfig config, c10::Device device, uint64_t seed) : config_(std::move(config)) {
    Initializer make(device, seed);
    embeddings_ = addModule<PatchEmbeddings>(*this, "vit_model.embedding_layer", make, config_);
    LayerSpec layer = config_.layerSpec(config_.nonlinearity);
    layer.dropout = layer.feedForward.innerDropout = config_.dropoutRate;
    layer.attention.dropout = config_.attentionDropoutRate;
    layer.normsFirst = config_.normsFirst;
    encoder_ = addModule<Encoder>(*this, "vit_model.encoder.transformer_encoder", make, layer, config_.numHiddenLayers,
                                  config_.endsWithNorm);
    const auto linear = [&](const std::string& path, int64_t outputs, bool hasBias) {
      return addModule<Linear>(*this, path + ".ffn.0.linear_layer", make, config_.defaultInitializer(),
                               config_.hiddenSize, outputs, hasBias);
    };
    if (config_.pools) pooler_ = linear("vit_model.encoder.pooler.pooler", config_.hiddenSize, /*hasBias=*/true);
    classifier_ = linear("classifier.classifier", config_.classes, config_.useBiasInOutput);
    if (config_.computeEvalMetrics)
      accuracy_ = addModule<AccuracyMetric>(*this, "accuracy_metric", "eval/accuracy_cls");
  }

  Tensors forward(const Tensors& batch) override {
    const csx::Scope scope("model");
    at::Tensor x = encode(batch.at("inputs")).select(1, 0);
    if (pooler_) x = activationNamed(config_.poolerNonlinearity.value_or(config_.nonlinearity))(pooler_->forward(x));
    return classify(classifier_->forward(x), batch.at("labels"), is_training(), accuracy_.get());
  }

 private:
  at::Tensor encode(const at::Tensor& images) const {
    const csx::Scope scope("vit_model");
    const at::Tensor tokens = at::dropout(embeddings_->forward(images), config_.embeddingDropoutRate, is_training());
    const csx::Scope encoderScope("encoder.transformer_encoder");
    return encoder_->forward(tokens, {});
  }

  VitConfig config_;
  std::shared_ptr<PatchEmbeddings> embeddings_;
  std::shared_ptr<Encoder> encoder_;
  std::shared_ptr<Linear> pooler_, classifier_;
  std::shared_ptr<AccuracyMetric> accuracy_;
};

}  // namespace

VitConfig::VitConfig(const Source& source) : TransformerConfig(source) { makeRequired("num_hidden_layers"); }

std::shared_ptr<Model> VitConfig::build(c10::Device device, uint64_t seed) const {
  return std::make_shared<VisionTransformer>(*this, device, seed);
}

Inputs VitConfig::inputs() const {
  return {{"inputs", Input::Kind::Reals, {{channels}, {imageSize[0]}, {imageSize[1]}}},
          {"labels", Input::Kind::Ids, {}, Limit{classes, "num_classes"}}};
}

void VitConfig::check() {
  TransformerConfig::check();
  require(imageSize[0] % patchSize[0] == 0 && imageSize[1] % patchSize[1] == 0, {"patch_size", "image_size"},
          fmt::format("patches of {} must tile an image of {}", patchSize, imageSize));
  const int64_t patches = (imageSize[0] / patchSize[0]) * (imageSize[1] / patchSize[1]);
  require(patches <= kLargestWidth, {"image_size", "patch_size"},
          fmt::format("gives {} patches, and there may be at most {}", patches, kLargestWidth));
  require(imageSize[0] * imageSize[1] * channels <= kMostValuesPerSample, {"image_size", "num_channels"},
          "an image may have at most 2^27 values");
  require(!pools || poolerNonlinearity || !isGated(nonlinearity), {"nonlinearity", "pooler_nonlinearity"},
          "is gated, which the pooler cannot be; give pooler_nonlinearity");
  if (!pools && isSound({"use_encoder_pooler_layer"}))
    noteWithoutEffect({"pooler_nonlinearity"}, "without use_encoder_pooler_layer");
}

}  // namespace waferloom::zoo
