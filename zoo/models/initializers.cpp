#include "zoo/models/initializers.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/full.h>

#include <cmath>
#include <numbers>

#include "frontend/uniform.h"
#include "support/random.h"

namespace waferloom::zoo {
namespace {

constexpr double kDefaultSpread = 0.05;

Distribution shifted(const Distribution& distribution, double mean) {
  if (mean == 0) return distribution;
  return [=](Initializer& make, at::IntArrayRef sizes) { return distribution(make, sizes).add_(mean); };
}

Distribution constantly(double value) {
  return [=](const Initializer& make, at::IntArrayRef sizes) { return make.constant(sizes, value); };
}

/// With a variance of `scale` over the fan that `mode` names.
Distribution varianceScaling(double scale, const std::string& mode, const std::string& shape) {
  return [=](Initializer& make, at::IntArrayRef sizes) {
    const auto elements = static_cast<double>(c10::multiply_integers(sizes));
    const double fanIn = elements / static_cast<double>(sizes.front());
    const double fanOut = sizes.size() > 1 ? elements / static_cast<double>(sizes[1]) : elements;
    const std::map<std::string, double> fans = {
        {"fan_in", fanIn}, {"fan_out", fanOut}, {"fan_avg", (fanIn + fanOut) / 2}};
    const double deviation = std::sqrt(scale / fans.at(mode));
    if (shape == "uniform")
      return make.uniform(sizes, -std::numbers::sqrt3 * deviation, std::numbers::sqrt3 * deviation);
    // The share of its deviation that a normal keeps when it is cut off at two.
    constexpr double kKeptByTruncation = 0.87962566103423978;
    return (shape == "normal" ? normal(deviation) : truncatedNormal(deviation / kKeptByTruncation))(make, sizes);
  };
}

struct NormalConfig : InitializerConfig {
  using InitializerConfig::InitializerConfig;
  double mean = field("mean", types::number(), 0, "The mean");
  double deviation = field("std", types::positive(), kDefaultSpread, "The standard deviation");
  Distribution distribution() const override { return shifted(normal(deviation), mean); }
};

struct TruncatedNormalConfig : NormalConfig {
  using NormalConfig::NormalConfig;
  double lowest = field("a", types::number(), Derived{-2 * deviation, "-2 `std`"}, "The lowest value");
  double highest = field("b", types::number(), Derived{2 * deviation, "2 `std`"}, "The highest");
  void check() override {
    constexpr double kFarthest = 4;
    require(lowest < highest, {"a", "b", "std"}, "a must be below b");
    require(lowest < mean + kFarthest * deviation && highest > mean - kFarthest * deviation, {"mean", "a", "b", "std"},
            fmt::format("the bounds a and b, {} and {}, are absolute, and leave nothing of a normal around {}", lowest,
                        highest, mean));
  }
  Distribution distribution() const override {
    return shifted(truncatedNormal(deviation, (lowest - mean) / deviation, (highest - mean) / deviation), mean);
  }
};

struct UniformConfig : InitializerConfig {
  using InitializerConfig::InitializerConfig;
  double lowest = field("a", types::number(), -kDefaultSpread, "The lowest value");
  double highest = field("b", types::number(), kDefaultSpread, "The highest");
  void check() override { require(lowest < highest, {"a", "b"}, "a must be below b"); }
  Distribution distribution() const override {
    return [a = lowest, b = highest](Initializer& make, at::IntArrayRef sizes) { return make.uniform(sizes, a, b); };
  }
};

struct ConstantConfig : InitializerConfig {
  using InitializerConfig::InitializerConfig;
  double value = field("val", types::number(), 0, "The value");
  Distribution distribution() const override { return constantly(value); }
};

struct FixedDistributionConfig : InitializerConfig {
  FixedDistributionConfig(const Source& source, Distribution only) : InitializerConfig(source), only(std::move(only)) {}
  Distribution only;
  Distribution distribution() const override { return only; }
};

struct XavierConfig : InitializerConfig {
  XavierConfig(const Source& source, std::string shape) : InitializerConfig(source), shape(std::move(shape)) {}
  std::string shape;
  double gain = field("gain", types::positive(), 1, "A factor on the deviation");
  Distribution distribution() const override { return varianceScaling(gain * gain, "fan_avg", shape); }
};

struct KaimingConfig : InitializerConfig {
  KaimingConfig(const Source& source, std::string shape) : InitializerConfig(source), shape(std::move(shape)) {}
  std::string shape;
  double slope = field("a", types::number(), 0, "The slope of a leaky ReLU below zero");
  std::string mode = field("mode", types::oneOf({"fan_in", "fan_out"}), "fan_in", "What the variance is divided by");
  std::string nonlinearity = field("nonlinearity", types::oneOf({"leaky_relu", "relu", "linear", "sigmoid", "tanh"}),
                                   "leaky_relu", "Chooses the gain");
  Distribution distribution() const override {
    const std::map<std::string, double> squaredGains = {
        {"leaky_relu", 2 / (1 + slope * slope)}, {"relu", 2}, {"linear", 1}, {"sigmoid", 1}, {"tanh", 25.0 / 9}};
    return varianceScaling(squaredGains.at(nonlinearity), mode, shape);
  }
};

struct VarianceScalingConfig : InitializerConfig {
  using InitializerConfig::InitializerConfig;
  double scale = field("scale", types::positive(), 1, "The variance, times the fan");
  std::string mode = field("mode", types::oneOf({"fan_in", "fan_out", "fan_avg"}), "fan_in", "That fan");
  std::string shape =
      field("distribution", types::oneOf({"truncated_normal", "normal", "uniform"}), "truncated_normal", "The shape");
  Distribution distribution() const override { return varianceScaling(scale, mode, shape); }
};

at::Tensor identity(const Initializer& make, at::IntArrayRef sizes) {
  const auto places = [&](int64_t count) { return at::arange(count, at::device(make.device()).dtype(at::kLong)); };
  const int64_t columns = c10::multiply_integers(sizes) / sizes.front();
  return (places(sizes.front()).unsqueeze(1) == places(columns)).to(at::kFloat).view(sizes);
}

}  // namespace

at::Tensor Initializer::constant(at::IntArrayRef sizes, double value) const {
  return at::full(sizes, value, at::device(device_).dtype(at::kFloat));
}

at::Tensor Initializer::uniform(at::IntArrayRef sizes, double lowest, double highest) {
  // Around zero first, where float32 is finest and a draw stays clear of both ends.
  const at::Tensor centred = csx::uniform(sizes, device_, random::bits(seed_, drawn_++)).mul_(2).sub_(1);
  centred.mul_((highest - lowest) / 2);
  return lowest == -highest ? centred : centred.add_((highest + lowest) / 2);
}

Distribution truncatedNormal(double deviation, double lowest, double highest) {
  return [=](Initializer& make, at::IntArrayRef sizes) {
    using std::numbers::sqrt2;
    const at::Tensor uniform = make.uniform(sizes, std::erf(lowest / sqrt2), std::erf(highest / sqrt2));
    // Off centre, a draw may round to an end of (-1, 1), where the inverse is infinite.
    constexpr double kBelowOne = 1 - 0x1p-24;
    if (lowest != -highest) uniform.clamp_(-kBelowOne, kBelowOne);
    return uniform.erfinv_().mul_(deviation * sqrt2);
  };
}

Distribution normal(double deviation) {
  constexpr double kNever = std::numeric_limits<double>::infinity();
  return truncatedNormal(deviation, -kNever, kNever);
}

Distribution xavierUniform() { return varianceScaling(1, "fan_avg", "uniform"); }

Distribution scaled(const Distribution& distribution, double factor) {
  if (factor == 1) return distribution;
  return [=](Initializer& make, at::IntArrayRef sizes) { return distribution(make, sizes).mul_(factor); };
}

const Registry<InitializerConfig>& initializerRegistry() {
  static const auto kRegistry = [] {
    Registry<InitializerConfig> all("initializer");
    all.add<TruncatedNormalConfig>({"truncated_normal"}, "A normal between two absolute bounds");
    all.add<NormalConfig>({"normal"}, "");
    all.add<UniformConfig>({"uniform"}, "");
    all.add<ConstantConfig>({"constant"}, "");
    all.add<FixedDistributionConfig>({"zeros"}, "All 0", constantly(0));
    all.add<FixedDistributionConfig>({"ones"}, "All 1", constantly(1));
    all.add<FixedDistributionConfig>({"eye"}, "The identity", Distribution(identity));
    for (const std::string shape : {"normal", "uniform"}) {
      all.add<XavierConfig>({"xavier_" + shape, "glorot_" + shape}, "Scaled by the mean of both fans", shape);
      all.add<KaimingConfig>({"kaiming_" + shape}, "Scaled by one fan", shape);
      all.add<FixedDistributionConfig>({"lecun_" + shape}, "A variance of 1 over the inputs",
                                       varianceScaling(1, "fan_in", shape == "normal" ? "truncated_normal" : shape));
    }
    all.add<VarianceScalingConfig>({"variance_scaling"}, "");
    return all;
  }();
  return kRegistry;
}

Type<Distribution> initializerType() {
  const auto choice = initializerRegistry().taggedBy("name");
  const auto read = [choice](const YamlValue& given) {
    return choice.read(given.isMap() ? given : given.mappingOf({{"name", given}}))->distribution();
  };
  return {read,
          {{"title", "initializer"}, {"anyOf", {choice.schema, types::oneOf(initializerRegistry().names()).schema}}}};
}

}  // namespace waferloom::zoo
