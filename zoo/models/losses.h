#pragma once

#include "trainer/step/metrics.h"

namespace waferloom::zoo {

/// The cross-entropy of each token times its weight, summed. `logits` has one more dimension than the others.
at::Tensor summedCrossEntropy(const at::Tensor& logits, const at::Tensor& labels, const at::Tensor& weights,
                              double smoothing = 0);

/// The perplexity and the accuracy of predicted tokens.
class TokenMetrics : public torch::nn::Module {
 public:
  TokenMetrics(const std::string& perplexityName, const std::string& accuracyName);
  /// `counted` is the mask of the loss, of which `summedLoss` is the plain sum.
  void update(const at::Tensor& logits, const at::Tensor& labels, const at::Tensor& counted,
              const at::Tensor& summedLoss) const;

 private:
  std::shared_ptr<PerplexityMetric> perplexity_;
  std::shared_ptr<AccuracyMetric> accuracy_;
};

/// A classifier's outputs for one label a sample: the mean cross-entropy, and out of training the logits, which also
/// feed `accuracy` unless that is null.
Tensors classify(const at::Tensor& logits, const at::Tensor& labels, bool isTraining, AccuracyMetric* accuracy);

}  // namespace waferloom::zoo
