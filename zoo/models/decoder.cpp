#include "zoo/models/decoder.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/dropout.h>

#include "frontend/scope.h"
#include "zoo/models/losses.h"

namespace waferloom::zoo {
namespace {

class Decoder final : public Model {
 public:
  Decoder(DecoderSpec spec, c10::Device device, uint64_t seed) : spec_(std::move(spec)) {
    Initializer make(device, seed);
    embeddings_ = addModule<Embeddings>(*this, "embedding_layer", make, spec_.embeddings);
    if (spec_.normsEmbeddings) embeddingNorm_ = addModule<Norm>(*this, "embedding_ln_f", make, spec_.layer.norm);
    finalNorm_ = addModule<Norm>(*this, "ln_f", make, spec_.layer.norm);
    for (int64_t i = 0; i < spec_.layerCount; ++i) {
      LayerSpec layer = spec_.layer;
      if (spec_.dividesScoresByDepth) layer.attention.scale /= static_cast<double>(i + 1);
      layers_.push_back(addModule<DecoderLayer>(*this, pathOfLayer(i), make, layer, spec_.form));
    }
    groupAt(*this, "transformer_decoder").register_module("norm", finalNorm_);
    const at::Tensor head =
        spec_.head ? (*spec_.head)(make, {spec_.vocabSize, spec_.embeddings.width}) : embeddings_->words();
    head_ = addModule<Linear>(*this, "lm_head", make, head, spec_.headHasBias);
    if (spec_.hasMetrics) metrics_ = addModule<TokenMetrics>(*this, "metrics", "eval/lm_perplexity", "eval/accuracy");
  }

  Tensors forward(const Tensors& batch) override {
    const csx::Scope scope("model");
    std::vector<Routing> routings;
    const at::Tensor logits = logitsOf(decode(batch, routings));
    const csx::Scope lossScope("loss");
    const at::Tensor counted = batch.at("attention_mask").to(at::kFloat);
    const at::Tensor total = summedCrossEntropy(logits, batch.at("labels"), counted);
    const std::optional<double>& weight = spec_.lossWeightPerSample;
    const at::Tensor loss = weight ? total * (*weight / static_cast<double>(logits.size(0))) : total / counted.sum();
    if (!is_training()) {
      if (metrics_) metrics_->update(logits, batch.at("labels"), counted, total);
      return {{"loss", loss}, {"logits", logits}};
    }
    const double balanceWeight = routings.empty() ? 0 : spec_.form.experts.balanceWeight;
    return {{"loss", balanceWeight > 0 ? loss + imbalanceOf(routings, counted) * balanceWeight : loss}};
  }

  std::vector<RateGroup> rateGroups() const override { return spec_.rateGroups; }

  double routedShareOf(const std::string& parameter) const override {
    const ExpertsConfig& experts = spec_.form.experts;
    const bool isRouted = parameter.find(".experts.experts.") != std::string::npos;
    return isRouted ? static_cast<double>(experts.chosen) / static_cast<double>(experts.count) : 1;
  }

 private:
  static std::string pathOfLayer(int64_t index) { return fmt::format("transformer_decoder.layers.{}", index); }

  at::Tensor decode(const Tensors& batch, std::vector<Routing>& routings) const {
    const at::Tensor& ids = batch.at("input_ids");
    const at::Tensor positions = batch.contains("position_ids") ? batch.at("position_ids") : plainPositions(ids);
    at::Tensor x = embeddings_->forward(ids, spec_.positionOffset > 0 ? positions + spec_.positionOffset : positions);
    if (embeddingNorm_) x = embeddingNorm_->forward(x);
    if (spec_.embeddingScale != 1) x = x * spec_.embeddingScale;
    x = at::dropout(x, spec_.embeddingDropout, is_training());

    const Sight unmasked = embeddings_->sight(positions);
    const Sight whole = sightOf(batch, unmasked, std::nullopt);
    const Sight windowed = spec_.window ? sightOf(batch, unmasked, spec_.window) : whole;
    for (int64_t i = 0; i < spec_.layerCount; ++i) {
      const csx::Scope scope(pathOfLayer(i));
      const bool hasWindow = spec_.window && spec_.window->parity.value_or(i % 2) == i % 2;
      x = layers_[i]->forward(x, hasWindow ? windowed : whole, routings);
    }
    return x;
  }

  static Sight sightOf(const Tensors& batch, const Sight& unmasked, const std::optional<Window>& window) {
    const at::Tensor& ids = batch.at("input_ids");
    const int64_t length = ids.size(1);
    const auto span = batch.find("attention_span");
    if (!window && span == batch.end()) return unmasked.causal(length, ids);
    const at::Tensor back = distancesBack(length, ids);
    at::Tensor visible = back >= 0;
    if (window) visible = visible & ((back < window->length) | (indicesUpTo(length, ids) < window->sinks));
    if (span != batch.end()) visible = visible & (back <= span->second.view({-1, 1, 1, length}));
    return unmasked.limitedTo(visible);
  }

  at::Tensor logitsOf(const at::Tensor& stream) const {
    const csx::Scope scope("lm_head");
    at::Tensor logits = head_->forward(finalNorm_->forward(stream));
    if (spec_.logitScale != 1) logits = logits * spec_.logitScale;
    return spec_.logitCap ? (logits / *spec_.logitCap).tanh() * *spec_.logitCap : logits;
  }

  DecoderSpec spec_;
  std::shared_ptr<Embeddings> embeddings_;
  std::shared_ptr<Norm> embeddingNorm_, finalNorm_;
  std::vector<std::shared_ptr<DecoderLayer>> layers_;
  std::shared_ptr<Linear> head_;
  std::shared_ptr<TokenMetrics> metrics_;
};

}  // namespace

std::shared_ptr<Model> makeDecoder(DecoderSpec spec, c10::Device device, uint64_t seed) {
  return std::make_shared<Decoder>(std::move(spec), device, seed);
}

}  // namespace waferloom::zoo
