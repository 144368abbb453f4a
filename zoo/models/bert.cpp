#include "zoo/models/bert.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/dropout.h>
#include <ATen/ops/where.h>

#include "frontend/scope.h"
#include "zoo/models/embeddings.h"
#include "zoo/models/losses.h"

namespace waferloom::zoo {
namespace {

class Bert final : public Model {
 public:
  Bert(BertConfig config, c10::Device device, uint64_t seed) : config_(std::move(config)) {
    Initializer make(device, seed);
    addEncoder(make);
    const int64_t width = config_.hiddenSize;
    const auto linear = [&](const std::string& path, int64_t outputs, bool hasBias) {
      return addModule<Linear>(*this, path + ".ffn.0.linear_layer", make, config_.defaultInitializer(), width, outputs,
                               hasBias);
    };
    if (!config_.skipsNextSentence) {
      pooler_ = linear("bert_encoder.pooler.pooler", width, /*hasBias=*/true);
      sentenceHead_ = linear("bert_cls_head.classifier", 2, /*hasBias=*/true);
    }
    transform_ = linear("bert_mlm_head.mlm_transform.ffn", width, config_.mlmHasBias);
    transformNorm_ = addModule<Norm>(*this, "bert_mlm_head.mlm_transform.ln", make, config_.normSpec());
    const at::Tensor head = config_.shareEmbeddingWeights
                                ? embeddings_->words()
                                : config_.defaultInitializer()(make, {config_.vocabSize, width});
    tokenHead_ =
        addModule<Linear>(*this, "bert_mlm_head.classifier.ffn.0.linear_layer", make, head, config_.mlmOutputHasBias);
    if (!config_.computeEvalMetrics) return;
    if (pooler_) sentenceAccuracy_ = addModule<AccuracyMetric>(*this, "sentence_accuracy", "eval/accuracy_cls");
    metrics_ = addModule<TokenMetrics>(*this, "metrics", "eval/mlm_perplexity", "eval/accuracy_masked_lm");
  }

  Tensors forward(const Tensors& batch) override {
    const csx::Scope scope("model");
    const at::Tensor states = encode(batch);
    const at::Tensor logits = predictTokens(states, batch.at("masked_lm_positions"));
    const csx::Scope lossScope("loss");
    const at::Tensor& labels = batch.at("labels");
    const at::Tensor counted = batch.at("masked_lm_mask").to(at::kFloat);
    const at::Tensor weights =
        batch.contains("mlm_loss_scale") ? counted * batch.at("mlm_loss_scale") : counted * config_.mlmLossWeight;
    at::Tensor loss =
        summedCrossEntropy(logits, labels, weights, is_training() ? config_.labelSmoothing : 0) / logits.size(0);
    if (pooler_) {
      const at::Tensor pooled = activation(config_.poolerNonlinearity, pooler_->forward(states.select(1, 0)));
      loss = loss + classify(sentenceHead_->forward(pooled), batch.at("next_sentence_label"), is_training(),
                             sentenceAccuracy_.get())
                        .at("loss");
    }
    if (is_training()) return {{"loss", loss}};
    if (metrics_) metrics_->update(logits, labels, counted, summedCrossEntropy(logits, labels, counted));
    return {{"loss", loss}, {"logits", logits}};
  }

  std::vector<RateGroup> rateGroups() const override { return config_.rateGroups("encoder"); }

 private:
  int64_t firstPosition() const { return config_.masksPaddedPositions ? config_.paddingId + 1 : 0; }

  at::Tensor activation(const std::optional<std::string>& name, const at::Tensor& x) const {
    return activationNamed(name.value_or(config_.nonlinearity))(x);
  }

  void addEncoder(Initializer& make) {
    EmbeddingSpec tokens;
    tokens.vocabSize = config_.vocabSize;
    tokens.width = config_.hiddenSize;
    tokens.distribution = config_.embeddingInitializer.value_or(config_.defaultInitializer());
    tokens.paddingId = config_.paddingId;
    tokens.positions = config_.positions;
    tokens.positionCount = firstPosition() + config_.maxPositionEmbeddings;
    embeddings_ = addModule<Embeddings>(*this, "bert_encoder.embedding_layer", make, tokens);
    if (config_.segments > 0)
      segments_ = addModule<Embedding>(*embeddings_, "segment_embeddings",
                                       tokens.distribution(make, {config_.segments, tokens.width}));
    if (config_.normsEmbeddings)
      embeddingNorm_ = addModule<Norm>(*this, "bert_encoder.embed_ln_f", make, config_.normSpec());

    LayerSpec layer =
        config_.layerSpec(config_.nonlinearity, config_.initializer.value_or(config_.defaultInitializer()));
    layer.dropout = layer.feedForward.innerDropout = config_.dropoutRate;
    layer.attention.dropout = config_.attentionDropoutRate;
    layer.normsFirst = config_.normsFirst;
    encoder_ = addModule<Encoder>(*this, "bert_encoder.transformer_encoder", make, layer, config_.numHiddenLayers,
                                  config_.endsWithNorm);
  }

  at::Tensor encode(const Tensors& batch) const {
    const csx::Scope scope("bert_encoder");
    const at::Tensor& ids = batch.at("input_ids");
    at::Tensor positions = plainPositions(ids);
    if (config_.masksPaddedPositions)
      positions = at::where(ids != config_.paddingId, positions + firstPosition(), config_.paddingId);
    at::Tensor x = embeddings_->forward(ids, positions);
    if (segments_) x = x + segments_->forward(batch.at("token_type_ids"));
    if (config_.embeddingsScale != 1) x = x * config_.embeddingsScale;
    if (embeddingNorm_) x = embeddingNorm_->forward(x);
    x = at::dropout(x, config_.dropoutRate, is_training());
    const csx::Scope encoderScope("transformer_encoder");
    return encoder_->forward(x, Sight().withoutPadding(batch.at("attention_mask")));
  }

  at::Tensor predictTokens(const at::Tensor& states, const at::Tensor& positions) const {
    const csx::Scope scope("bert_mlm_head");
    const at::Tensor masked = states.gather(1, positions.to(at::kLong).unsqueeze(2).expand({-1, -1, states.size(2)}));
    const at::Tensor logits =
        tokenHead_->forward(transformNorm_->forward(activation(config_.mlmNonlinearity, transform_->forward(masked))));
    return config_.hasMup() ? logits * config_.logitScale() : logits;
  }

  BertConfig config_;
  std::shared_ptr<Embeddings> embeddings_;
  std::shared_ptr<Embedding> segments_;
  std::shared_ptr<Norm> embeddingNorm_, transformNorm_;
  std::shared_ptr<Encoder> encoder_;
  std::shared_ptr<Linear> pooler_, sentenceHead_, transform_, tokenHead_;
  std::shared_ptr<AccuracyMetric> sentenceAccuracy_;
  std::shared_ptr<TokenMetrics> metrics_;
};

}  // namespace

BertConfig::BertConfig(const Source& source) : LanguageModelConfig(source) { makeRequired("max_position_embeddings"); }

std::shared_ptr<Model> BertConfig::build(c10::Device device, uint64_t seed) const {
  return std::make_shared<Bert>(*this, device, seed);
}

Inputs BertConfig::inputs() const {
  using Kind = Input::Kind;
  constexpr double kUsuallyMasked = 0.15;
  const std::vector<Extent> tokens = {
      {maxPositionEmbeddings, "length", Limit{maxPositionEmbeddings, "max_position_embeddings"}}};
  const std::vector<Extent> predictions = {
      {std::lround(std::ceil(kUsuallyMasked * static_cast<double>(maxPositionEmbeddings))), "predictions"}};
  const Limit vocabulary = {vocabSize, "vocab_size"};
  Inputs all = {{"input_ids", Kind::Ids, tokens, vocabulary},
                {"attention_mask", Kind::Mask, tokens},
                {"labels", Kind::Ids, predictions, vocabulary},
                {"masked_lm_positions", Kind::Positions, predictions},
                {"masked_lm_mask", Kind::Mask, predictions},
                {"mlm_loss_scale", Kind::Reals, {Extent()}, std::nullopt, /*isOptional=*/true}};
  if (segments > 0) all.push_back({"token_type_ids", Kind::Ids, tokens, Limit{segments, "num_segments"}});
  if (!skipsNextSentence)
    all.push_back({"next_sentence_label", Kind::Ids, {Extent()}, Limit{2, "the count of its classes"}});
  return all;
}

void BertConfig::check() {
  LanguageModelConfig::check();
  require(paddingId < vocabSize, {"pad_token_id", "vocab_size"},
          fmt::format("pad_token_id ({}) must be below vocab_size ({})", paddingId, vocabSize));
  require(!isGated(nonlinearity) || (mlmNonlinearity && (poolerNonlinearity || skipsNextSentence)),
          {"encoder_nonlinearity", "mlm_nonlinearity", "pooler_nonlinearity"},
          "is gated, which the heads cannot be; give mlm_nonlinearity and pooler_nonlinearity");
  if (skipsNextSentence) noteWithoutEffect({"pooler_nonlinearity"}, "with disable_nsp");
  if (hasMup())
    placeOf("mup_base_hidden_size")
        .warn("BERT gets the decoders' muP rules, which were not compared with Model Zoo's for BERT");
}

}  // namespace waferloom::zoo
