#include "zoo/models/t5.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/dropout.h>

#include <cmath>

#include "frontend/scope.h"
#include "zoo/models/blocks.h"
#include "zoo/models/embeddings.h"
#include "zoo/models/losses.h"

namespace waferloom::zoo {
namespace {

class T5 final : public Model {
 public:
  T5(T5Config config, c10::Device device, uint64_t seed) : config_(std::move(config)) {
    Initializer make(device, seed);
    source_ = addModule<Embeddings>(*this, "encoder_embeddings", make, embeddingSpec(/*ofEncoder=*/true));
    target_ = addModule<Embeddings>(*this, "decoder_embeddings", make, embeddingSpec(/*ofEncoder=*/false),
                                    config_.sharesTokens ? source_->words() : at::Tensor());
    const LayerSpec layer = layerSpec();
    encoder_ = addModule<Encoder>(*this, "encoder", make, layer, config_.encoderLayers, /*endsWithNorm=*/true);
    DecoderForm form;
    form.attendsToMemory = true;
    for (int64_t i = 0; i < config_.decoderLayers; ++i)
      decoder_.push_back(addModule<DecoderLayer>(*this, fmt::format("decoder.layers.{}", i), make, layer, form));
    decoderNorm_ = addModule<Norm>(*this, "decoder.norm", make, layer.norm);
    const at::Tensor head = config_.sharesHead ? target_->words() : overFan(1)(make, target_->words().sizes());
    head_ = addModule<Linear>(*this, "lm_head", make, head, /*hasBias=*/false);
    if (config_.computeEvalMetrics)
      metrics_ = addModule<TokenMetrics>(*this, "metrics", "eval/perplexity_lm", "eval/accuracy_lm");
  }

  Tensors forward(const Tensors& batch) override {
    const csx::Scope scope("model");
    at::Tensor states =
        decode(batch.at("decoder_input_ids"), encode(batch.at("input_ids"), batch.at("attention_mask")));
    if (config_.sharesHead) states = states / std::sqrt(config_.width);
    const at::Tensor logits = head_->forward(states);

    const csx::Scope lossScope("loss");
    const at::Tensor& labels = batch.at("labels");
    const at::Tensor counted = batch.at("decoder_attention_mask").to(at::kFloat);
    const at::Tensor loss =
        summedCrossEntropy(logits, labels, lossWeights(batch, counted), is_training() ? config_.labelSmoothing : 0);
    if (is_training()) return {{"loss", loss}};
    if (metrics_) metrics_->update(logits, labels, counted, summedCrossEntropy(logits, labels, counted));
    return {{"loss", loss}, {"logits", logits}};
  }

 private:
  Distribution overFan(int64_t inputs) const { return normal(config_.initializerFactor / std::sqrt(inputs)); }

  EmbeddingSpec embeddingSpec(bool ofEncoder) const {
    EmbeddingSpec spec;
    spec.vocabSize = (ofEncoder ? config_.sourceVocabSize : config_.targetVocabSize) + config_.extraIds;
    spec.width = config_.width;
    spec.distribution = overFan(1);
    spec.positions = config_.positions == "learned_absolute" ? "learned" : config_.positions;
    spec.positionCount = ofEncoder ? config_.sourceLength : config_.targetLength;
    spec.heads = config_.numHeads;
    spec.buckets = config_.buckets;
    spec.looksBothWays = ofEncoder;
    return spec;
  }

  LayerSpec layerSpec() const {
    const int64_t width = config_.width;
    LayerSpec spec;
    spec.norm = {config_.norm, width, config_.layerNormEpsilon};
    spec.attention = {.width = width,
                      .heads = config_.numHeads,
                      .keyGroups = config_.numHeads,
                      .headSize = config_.headSize,
                      .hasProjectionBias = config_.useProjectionBias,
                      .hasOutputBias = false,
                      .scale = config_.dividesScores ? 1 / std::sqrt(config_.headSize) : 1,
                      .dropout = config_.dropoutRate,
                      .query = overFan(config_.dividesScores ? width : width * config_.headSize),
                      .keyAndValue = overFan(width),
                      .output = overFan(width)};
    spec.feedForward = {
        width,          config_.filterSize,         config_.nonlinearity, config_.useFfnBias, config_.innerDropoutRate,
        overFan(width), overFan(config_.filterSize)};
    spec.dropout = config_.dropoutRate;
    spec.normsFirst = config_.normsFirst;
    return spec;
  }

  at::Tensor droppedIf(bool drops, const at::Tensor& x) const {
    return at::dropout(x, config_.dropoutRate, drops && is_training());
  }

  at::Tensor embed(const Embeddings& embeddings, const at::Tensor& ids) const {
    return droppedIf(config_.dropsAroundStacks,
                     droppedIf(config_.dropsEmbeddings, embeddings.forward(ids, plainPositions(ids))));
  }

  Memory encode(const at::Tensor& ids, const at::Tensor& mask) const {
    const csx::Scope scope("encoder");
    const at::Tensor embedded = embed(*source_, ids);
    const at::Tensor states = encoder_->forward(embedded, source_->sight(plainPositions(ids)).withoutPadding(mask));
    return {droppedIf(config_.dropsAroundStacks, states), Sight().withoutPadding(mask)};
  }

  at::Tensor decode(const at::Tensor& ids, const Memory& memory) const {
    const csx::Scope scope("decoder");
    at::Tensor x = embed(*target_, ids);
    const Sight sight = target_->sight(plainPositions(ids)).causal(ids.size(1), ids);
    std::vector<Routing> none;
    for (size_t i = 0; i < decoder_.size(); ++i) {
      const csx::Scope layerScope(fmt::format("layers.{}", i));
      x = decoder_[i]->forward(x, sight, none, memory);
    }
    return droppedIf(config_.dropsAroundStacks, decoderNorm_->forward(x));
  }

  at::Tensor lossWeights(const Tensors& batch, const at::Tensor& counted) const {
    if (config_.lossScaling == "num_masked") return counted / counted.sum();
    const at::Tensor perSample = counted / counted.size(0);
    return config_.lossScaling == "batch_size" ? perSample * config_.lossWeight : perSample * batch.at("loss_weight");
  }

  T5Config config_;
  std::shared_ptr<Embeddings> source_, target_;
  std::shared_ptr<Encoder> encoder_;
  std::vector<std::shared_ptr<DecoderLayer>> decoder_;
  std::shared_ptr<Norm> decoderNorm_;
  std::shared_ptr<Linear> head_;
  std::shared_ptr<TokenMetrics> metrics_;
};

}  // namespace

std::shared_ptr<Model> T5Config::build(c10::Device device, uint64_t seed) const {
  return std::make_shared<T5>(*this, device, seed);
}

Inputs T5Config::inputs() const {
  using Kind = Input::Kind;
  const auto tokens = [&](int64_t length, const std::string& name, const std::string& key) {
    return std::vector<Extent>{
        {length, name, positions == "relative" ? std::nullopt : std::optional(Limit{length, key})}};
  };
  const std::vector<Extent> source = tokens(sourceLength, "length", "src_max_position_embeddings");
  const std::vector<Extent> target = tokens(targetLength, "target length", "tgt_max_position_embeddings");
  const Limit targetTokens = {targetVocabSize + extraIds, "tgt_vocab_size + extra_ids"};
  Inputs all = {{"input_ids", Kind::Ids, source, Limit{sourceVocabSize + extraIds, "src_vocab_size + extra_ids"}},
                {"attention_mask", Kind::Mask, source},
                {"decoder_input_ids", Kind::Ids, target, targetTokens},
                {"decoder_attention_mask", Kind::Mask, target},
                {"labels", Kind::Ids, target, targetTokens}};
  if (lossScaling == "precomputed_num_masked") all.push_back({"loss_weight", Kind::Reals, {Extent()}});
  return all;
}

void T5Config::check() {
  require(!sharesTokens || sourceVocabSize == targetVocabSize,
          {"tgt_vocab_size", "src_vocab_size", "share_encoder_decoder_embedding"},
          "must equal src_vocab_size, unless share_encoder_decoder_embedding is false");
  if (decoderNonlinearity != nonlinearity)
    noteWithoutEffect({"decoder_nonlinearity"}, "here, as in Model Zoo: the decoder uses encoder_nonlinearity");
  if (lossScaling != "batch_size") noteWithoutEffect({"lm_loss_weight"}, "without mlm_loss_scaling: batch_size");
  if (positions != "relative") noteWithoutEffect({"relative_attention_num_buckets"}, "without relative positions");
}

}  // namespace waferloom::zoo
