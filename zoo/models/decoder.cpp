#include "zoo/gpt2.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/dropout.h>
#include <ATen/ops/scaled_dot_product_attention.h>

#include "frontend/scope.h"
#include "trainer/step/metrics.h"

namespace waferloom::zoo {
namespace {

constexpr double kTruncationInDeviations = 2;

/// Makes the model's matrices as Model Zoo initialises them.
class GptInitializer : public Initializer {
 public:
  GptInitializer(const Gpt2Config& config, c10::Device device, uint64_t seed)
      : Initializer(device, seed), config_(config) {}

  at::Tensor matrix(int64_t rows, int64_t columns, double scale = 1) {
    return normal({rows, columns}, config_.initializerRange * scale, kTruncationInDeviations);
  }

  std::shared_ptr<Linear> linear(const at::Tensor& weight, bool hasBias) const {
    return std::make_shared<Linear>(weight, hasBias ? constant({weight.size(0)}, 0) : at::Tensor());
  }

  /// What adds to the residual stream starts smaller, the more layers there are to add.
  std::shared_ptr<Linear> residualLinear(int64_t inputs, bool hasBias) {
    return linear(matrix(config_.hiddenSize, inputs, 1 / std::sqrt(2 * config_.numHiddenLayers)), hasBias);
  }

  std::shared_ptr<LayerNorm> norm() const {
    return std::make_shared<LayerNorm>(*this, config_.hiddenSize, config_.layerNormEpsilon);
  }

 private:
  const Gpt2Config& config_;
};

class SelfAttention : public torch::nn::Module {
 public:
  SelfAttention(const Gpt2Config& config, GptInitializer& make) : config_(config) {
    const auto projection = [&](const std::string& name) {
      return register_module(
          name, make.linear(make.matrix(config.hiddenSize, config.hiddenSize), config.useProjectionBiasInAttention));
    };
    query_ = projection("proj_q_dense_layer");
    key_ = projection("proj_k_dense_layer");
    value_ = projection("proj_v_dense_layer");
    output_ = register_module("proj_output_dense_layer",
                              make.residualLinear(config.hiddenSize, config.useFfnBiasInAttention));
  }

  at::Tensor forward(const at::Tensor& x) const {
    const csx::Scope scope("self_attn");
    const auto heads = [&](const Linear& projection) {
      return projection.forward(x).unflatten(2, {config_.numHeads, -1}).transpose(1, 2);
    };
    const at::Tensor queries = heads(*query_);
    const at::Tensor keys = heads(*key_);
    const at::Tensor values = heads(*value_);
    const at::Tensor mixed = at::scaled_dot_product_attention(
        queries, keys, values, /*attn_mask=*/{}, is_training() ? config_.attentionDropoutRate : 0, /*is_causal=*/true,
        config_.scaleAttention ? std::nullopt : std::optional(1.0));
    return output_->forward(mixed.transpose(1, 2).flatten(2));
  }

 private:
  const Gpt2Config& config_;
  std::shared_ptr<Linear> query_, key_, value_, output_;
};

class DecoderLayer : public torch::nn::Module {
 public:
  DecoderLayer(const Gpt2Config& config, GptInitializer& make)
      : config_(config),
        attention_(register_module("self_attn", std::make_shared<SelfAttention>(config, make))),
        attentionNorm_(register_module("norm1", make.norm())),
        ffnNorm_(register_module("norm3", make.norm())) {
    const std::shared_ptr<Group> ffn = addGroup(*addGroup(*this, "ffn"), "ffn");
    widen_ = addGroup(*ffn, "0")->register_module(
        "linear_layer", make.linear(make.matrix(config.filterSize, config.hiddenSize), config.useFfnBias));
    narrow_ =
        addGroup(*ffn, "1")->register_module("linear_layer", make.residualLinear(config.filterSize, config.useFfnBias));
  }

  at::Tensor forward(at::Tensor x) const {
    x = x + at::dropout(attention_->forward(attentionNorm_->forward(x)), config_.dropoutRate, is_training());
    const csx::Scope scope("ffn");
    const at::Tensor change = narrow_->forward(config_.nonlinearity(widen_->forward(ffnNorm_->forward(x))));
    return x + at::dropout(change, config_.dropoutRate, is_training());
  }

 private:
  const Gpt2Config& config_;
  std::shared_ptr<SelfAttention> attention_;
  std::shared_ptr<LayerNorm> attentionNorm_, ffnNorm_;
  std::shared_ptr<Linear> widen_, narrow_;
};

class Gpt2 final : public Model {
 public:
  Gpt2(Gpt2Config config, c10::Device device, uint64_t seed) : config_(std::move(config)) {
    GptInitializer make(config_, device, seed);
    const auto table = [&](int64_t rows) { return std::make_shared<Embedding>(make.matrix(rows, config_.hiddenSize)); };
    const std::shared_ptr<Group> embeddings = addGroup(*this, "embedding_layer");
    words_ = embeddings->register_module("word_embeddings", table(config_.vocabSize));
    positions_ =
        addGroup(*embeddings, "position_embeddings")->register_module("embed", table(config_.maxPositionEmbeddings));
    finalNorm_ = register_module("ln_f", make.norm());

    const std::shared_ptr<Group> decoder = addGroup(*this, "transformer_decoder");
    const std::shared_ptr<Group> layers = addGroup(*decoder, "layers");
    for (int64_t i = 0; i < config_.numHiddenLayers; ++i)
      layers_.push_back(layers->register_module(std::to_string(i), std::make_shared<DecoderLayer>(config_, make)));
    decoder->register_module("norm", finalNorm_);

    const at::Tensor head = config_.shareEmbeddingWeights
                                ? words_->table()
                                : make.normal({config_.vocabSize, config_.hiddenSize}, config_.initializerRange);
    head_ = register_module("lm_head", make.linear(head, config_.useBiasInOutput));
    if (!config_.computeEvalMetrics) return;
    perplexity_ = register_module("perplexity_metric", std::make_shared<PerplexityMetric>("eval/lm_perplexity"));
    accuracy_ = register_module("accuracy_metric", std::make_shared<AccuracyMetric>("eval/accuracy"));
  }

  Tensors forward(const Tensors& batch) override {
    const csx::Scope scope("model");
    const at::Tensor logits = logitsOf(batch.at("input_ids"));
    const csx::Scope lossScope("loss");
    const at::Tensor labels = batch.at("labels").to(at::kLong).flatten();
    const at::Tensor counted = batch.at("attention_mask").to(at::kFloat).flatten();
    const at::Tensor losses = at::cross_entropy_loss(logits.flatten(0, 1), labels, {}, at::Reduction::None);
    const at::Tensor total = (losses * counted).sum();
    const at::Tensor tokens = counted.sum();
    const std::optional<double>& weight = config_.lossWeightPerSample;
    Tensors outputs = {{"loss", weight ? total * (*weight / static_cast<double>(logits.size(0))) : total / tokens}};
    if (is_training()) return outputs;
    outputs["logits"] = logits;
    if (config_.computeEvalMetrics) {
      perplexity_->update(labels, total, counted);
      accuracy_->update(labels, logits.argmax(2).flatten(), counted);
    }
    return outputs;
  }

  std::map<std::string, std::vector<std::string>> rateGroups() const override {
    const std::string attention = "*.self_attn.*.weight";
    const std::string widening = "*.ffn.ffn.0.*.weight";
    const std::string narrowing = "*.ffn.ffn.1.*.weight";
    return {{"embedding", {"*embedding*weight"}},
            {"decoder_kernel", {attention, widening, narrowing}},
            {"decoder_attention", {attention}},
            {"decoder_input_ffn", {widening}},
            {"decoder_output_ffn", {narrowing}}};
  }

 private:
  at::Tensor logitsOf(const at::Tensor& ids) const {
    at::Tensor x = words_->forward(ids);
    x = x + positions_->forward(at::arange(ids.size(1), ids.options()).expand_as(ids));
    x = at::dropout(x, config_.embeddingDropoutRate, is_training());
    for (size_t i = 0; i < layers_.size(); ++i) {
      const csx::Scope scope("transformer_decoder.layers." + std::to_string(i));
      x = layers_[i]->forward(x);
    }
    const csx::Scope scope("lm_head");
    return head_->forward(finalNorm_->forward(x));
  }

  Gpt2Config config_;
  std::shared_ptr<Embedding> words_, positions_;
  std::vector<std::shared_ptr<DecoderLayer>> layers_;
  std::shared_ptr<LayerNorm> finalNorm_;
  std::shared_ptr<Linear> head_;
  std::shared_ptr<PerplexityMetric> perplexity_;
  std::shared_ptr<AccuracyMetric> accuracy_;
};

}  // namespace

std::shared_ptr<Model> makeGpt2(const Gpt2Config& config, c10::Device device, uint64_t seed) {
  return std::make_shared<Gpt2>(config, device, seed);
}

}  // namespace waferloom::zoo
