#include "trainer/step/metrics.h"

#include <ATen/TensorOperators.h>
#include <fmt/ranges.h>

#include "support/error.h"

namespace waferloom {
namespace {

at::Tensor countOf(const at::Tensor& labels, const at::Tensor& weights) {
  return weights.defined() ? (weights > 0).sum(at::kFloat) : labels.new_full({}, labels.numel(), at::kFloat);
}

}  // namespace

void Metric::add(const Tensors& hostTerms) {
  total_ += hostTerms.at("total").item<double>();
  count_ += hostTerms.at("count").item<double>();
}

void AccuracyMetric::update(const at::Tensor& labels, const at::Tensor& predictions, const at::Tensor& weights) {
  // Broadcasting would give a plausible, wrong figure.
  for (const at::Tensor& other : {predictions, weights})
    if (other.defined() && other.sizes() != labels.sizes())
      fail(Status::InvalidInput, "the metric '{}' got labels of shape {}, and predictions or weights of {}", name(),
           labels.sizes().vec(), other.sizes().vec());
  const at::Tensor hits = labels == predictions;
  record((weights.defined() ? hits * weights : hits).sum(at::kFloat), countOf(labels, weights));
}

void PerplexityMetric::update(const at::Tensor& labels, const at::Tensor& summedLoss, const at::Tensor& weights) {
  record(summedLoss.detach().sum(at::kFloat), countOf(labels, weights));
}

}  // namespace waferloom
