#pragma once

#include <ATen/core/Tensor.h>

#include "trainer/config/registry.h"

namespace waferloom::zoo {

/// Draws initial weights. The same seed gives the same weights, to rounding, on every device.
class Initializer {
 public:
  Initializer(c10::Device device, uint64_t seed) : device_(device), seed_(seed) {}

  c10::Device device() const { return device_; }
  at::Tensor constant(at::IntArrayRef sizes, double value) const;
  at::Tensor uniform(at::IntArrayRef sizes, double lowest, double highest);

 private:
  c10::Device device_;
  uint64_t seed_;
  uint64_t drawn_ = 0;
};

/// Where a weight starts. Its sizes are [out, in, ...].
using Distribution = std::function<at::Tensor(Initializer&, at::IntArrayRef sizes)>;

/// Cut off at these deviations from the mean, with no correction of the variance.
Distribution truncatedNormal(double deviation, double lowest = -2, double highest = 2);
Distribution normal(double deviation);
Distribution xavierUniform();
Distribution scaled(const Distribution& distribution, double factor);

struct InitializerConfig : Config {
  using Config::Config;
  virtual Distribution distribution() const = 0;
};

const Registry<InitializerConfig>& initializerRegistry();
/// A name, or a mapping with one.
Type<Distribution> initializerType();

}  // namespace waferloom::zoo
