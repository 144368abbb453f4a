// Figures for a whole validation pass. A model registers a metric as a submodule, and feeds it in `forward`.
#pragma once

#include <torch/nn/module.h>

#include <string>
#include <vector>

#include "trainer/step/tensors.h"

namespace waferloom {

/// A total divided by a count. Each batch's terms are worked out on the device, and summed on the host in double.
class Metric : public torch::nn::Module {
 public:
  /// `name()` is what it is logged as.
  using Module::Module;

  virtual double value() const { return total_ / count_; }
  void reset() { total_ = count_ = 0; }

  /// For the trainer: the terms recorded since the last call, and a way to add their values.
  std::vector<Tensors> takeTerms() { return std::exchange(terms_, {}); }
  void add(const Tensors& hostTerms);

 protected:
  /// Two scalars.
  void record(const at::Tensor& total, const at::Tensor& count) {
    terms_.push_back({{"total", total}, {"count", count}});
  }

 private:
  std::vector<Tensors> terms_;
  double total_ = 0;
  double count_ = 0;
};

/// The weighted hits, over the number of weights above zero.
class AccuracyMetric final : public Metric {
 public:
  using Metric::Metric;
  void update(const at::Tensor& labels, const at::Tensor& predictions, const at::Tensor& weights = {});
};

/// e to the power of the summed loss over the number of weights above zero.
class PerplexityMetric final : public Metric {
 public:
  using Metric::Metric;
  void update(const at::Tensor& labels, const at::Tensor& summedLoss, const at::Tensor& weights = {});
  double value() const override { return std::exp(Metric::value()); }
};

}  // namespace waferloom
