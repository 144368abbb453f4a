#include "zoo/models/losses.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cross_entropy_loss.h>

namespace waferloom::zoo {

at::Tensor summedCrossEntropy(const at::Tensor& logits, const at::Tensor& labels, const at::Tensor& weights,
                              double smoothing) {
  const at::Tensor rows = logits.flatten(0, -2);
  at::Tensor losses = at::cross_entropy_loss(rows, labels.to(at::kLong).flatten(), {}, at::Reduction::None);
  if (smoothing > 0) losses = losses * (1 - smoothing) - rows.to(at::kFloat).log_softmax(1).mean(1) * smoothing;
  return (losses * weights.flatten()).sum();
}

TokenMetrics::TokenMetrics(const std::string& perplexityName, const std::string& accuracyName)
    : perplexity_(register_module("perplexity", std::make_shared<PerplexityMetric>(perplexityName))),
      accuracy_(register_module("accuracy", std::make_shared<AccuracyMetric>(accuracyName))) {}

void TokenMetrics::update(const at::Tensor& logits, const at::Tensor& labels, const at::Tensor& counted,
                          const at::Tensor& summedLoss) const {
  perplexity_->update(labels, summedLoss, counted);
  accuracy_->update(labels.to(at::kLong), logits.argmax(-1), counted);
}

Tensors classify(const at::Tensor& logits, const at::Tensor& labels, bool isTraining, AccuracyMetric* accuracy) {
  const at::Tensor classes = labels.to(at::kLong).flatten();
  Tensors outputs = {{"loss", at::cross_entropy_loss(logits, classes)}};
  if (isTraining) return outputs;
  outputs["logits"] = logits;
  if (accuracy != nullptr) accuracy->update(classes, logits.argmax(1));
  return outputs;
}

}  // namespace waferloom::zoo
