#include "zoo/models/rotary.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/zeros.h>

#include <cmath>
#include <numbers>

namespace waferloom::zoo {
namespace {

/// How far a pair's frequency is divided by the factor: from 0, not at all, to 1.
double scaledShare(const RotarySpec& spec, int64_t pair, double frequency) {
  const RotaryScalingConfig& extra = spec.extra;
  const double turnsAtFrequencyOne = static_cast<double>(extra.originalLength) / (2 * std::numbers::pi);
  if (spec.scaling == "llama3")
    return 1 - std::clamp((turnsAtFrequencyOne * frequency - extra.lowFactor) / (extra.highFactor - extra.lowFactor),
                          0.0, 1.0);
  if (spec.scaling != "yarn") return 1;
  const auto channels = static_cast<double>(spec.channels);
  const auto pairThatMakes = [&](double turns) {
    return channels * std::log(turnsAtFrequencyOne / turns) / (2 * std::log(spec.theta));
  };
  const double first = std::max(0.0, std::floor(pairThatMakes(extra.fastTurns)));
  const double last = std::min(channels - 1, std::ceil(pairThatMakes(extra.slowTurns)));
  return std::clamp((static_cast<double>(pair) - first) / std::max(last - first, 1e-3), 0.0, 1.0);
}

double frequencyOf(const RotarySpec& spec, int64_t pair) {
  const double plain = std::pow(spec.theta, -2 * static_cast<double>(pair) / static_cast<double>(spec.channels));
  return std::lerp(plain, plain / spec.factor, scaledShare(spec, pair, plain));
}

}  // namespace

void RotaryScalingConfig::check() {
  require(lowFactor < highFactor, {"low_freq_factor", "high_freq_factor"},
          "low_freq_factor must be below high_freq_factor");
  require(slowTurns < fastTurns, {"beta_slow", "beta_fast"}, "beta_slow must be below beta_fast");
}

Rotation::Rotation(const RotarySpec& spec, const at::Tensor& positions) {
  // A head of odd size does not split into pairs, and is one block.
  const int64_t block = spec.headSize % 2 == 0 ? 2 : spec.headSize;
  const double amplitude = spec.scaling == "yarn" && spec.factor > 1 ? 0.1 * std::log(spec.factor) + 1 : 1;
  const at::Tensor frequencies = at::zeros({spec.headSize / block, 1, block});
  const at::Tensor ofCosine = at::zeros({spec.headSize / block, block, block});
  const at::Tensor ofSine = at::zeros({spec.headSize / block, block, block});
  for (int64_t channel = 0; channel < spec.headSize; ++channel) {
    const auto [row, out] = std::div(channel, block);
    const bool turns = channel < spec.channels;
    ofCosine[row][out][out] = turns ? amplitude : 1;
    if (!turns) continue;
    frequencies[row][0][out] = frequencyOf(spec, channel / 2);
    ofSine[row][out ^ 1][out] = out % 2 == 0 ? -amplitude : amplitude;
  }
  const c10::Device device = positions.device();
  const at::Tensor angles = positions.to(at::kFloat).view({positions.size(0), 1, -1, 1, 1, 1}) * frequencies.to(device);
  matrices_ = angles.cos() * ofCosine.to(device) + angles.sin() * ofSine.to(device);
}

at::Tensor Rotation::apply(const at::Tensor& heads) const {
  return (heads.unflatten(-1, {-1, matrices_.size(-1), 1}) * matrices_).sum(-2).flatten(-2);
}

}  // namespace waferloom::zoo
