#include "tools/contest/kernels.h"

#include <algorithm>
#include <cmath>

#include "support/arithmetic.h"

namespace waferloom::contest {
namespace {

constexpr int kColumnsPerPart = 3;

double productOf(auto... factors) { return (static_cast<double>(factors) * ...); }

}  // namespace

double NodeModel::Convolution::time(int64_t h, int64_t w, int64_t c, int64_t k) const {
  return productOf(ceilDiv(imageHeight, h), ceilDiv(imageWidth, w), ceilDiv(inChannels, c), ceilDiv(outChannels, k),
                   filterHeight, filterWidth) /
         productOf(stride, stride);
}

/// Divided only once, so that a kernel exactly at the limit is not taken to be over it.
double NodeModel::Convolution::memory(int64_t h, int64_t w, int64_t c, int64_t k) const {
  const double weights = productOf(inChannels, filterHeight, filterWidth, h, w);
  const double image = productOf(imageWidth + filterWidth - 1, imageHeight + filterHeight - 1, c);
  return productOf(weights + image, outChannels) / productOf(h, w, c, k);
}

NodeModel::NodeModel(const NodeSizes& sizes, double memoryLimit, int longestSide)
    : memoryLimit_(memoryLimit), longestSide_(longestSide) {
  const std::vector<int64_t>& values = sizes.values;
  const int64_t height = values[0];
  const int64_t width = values[1];
  const int64_t features = values[2];
  switch (sizes.kind) {
    case NodeKind::Conv:
      convolutions_ = {{height, width, values[2], values[3], values[4], values[5], values[6]}};
      break;
    case NodeKind::DBlock:
      convolutions_ = {{height, width, features, features / 4, 1, 1, 1},
                       {height, width, features / 4, features / 4, 3, 3, 1},
                       {height, width, features / 4, features, 1, 1, 1}};
      break;
    case NodeKind::CBlock:
      convolutions_ = {{height, width, features / 2, features / 4, 1, 1, 1},
                       {height, width, features / 4, features / 4, 3, 3, 2},
                       {height / 2, width / 2, features / 4, features, 1, 1, 1},
                       {height, width, features / 2, features, 1, 1, 2}};
      break;
  }
}

Demands NodeModel::demandsOf(const Parameters& parameters) const {
  const auto& [h, w, c, k] = parameters;
  Demands demands;
  for (size_t i = 0; i < convolutions_.size(); ++i) {
    demands.width += kColumnsPerPart * k[i];
    demands.height = std::max(demands.height, h * w * (c[i] + 1));
    demands.time = std::max(demands.time, convolutions_[i].time(h, w, c[i], k[i]));
    demands.memory = std::max(demands.memory, convolutions_[i].memory(h, w, c[i], k[i]));
  }
  return demands;
}

int64_t NodeModel::leastK(const Convolution& convolution, const placer::Split& split, double timeLimit) const {
  constexpr double kRoundingSlack = 1 + 1e-12;
  const auto [h, w, c] = split;
  const auto channels = static_cast<double>(convolution.outChannels);
  const double channelsInTime =
      std::floor(timeLimit * kRoundingSlack / convolution.time(h, w, c, convolution.outChannels));
  const double k =
      std::ceil(std::max(channels / std::min(channels, channelsInTime), convolution.memory(h, w, c, 1) / memoryLimit_));
  return k <= longestSide_ ? static_cast<int64_t>(k) : 0;
}

void NodeModel::addVariants(std::vector<placer::Variant>& variants, const placer::Split& split,
                            double timeLimit) const {
  const auto [h, w, c] = split;
  placer::Variant variant = {.width = 0, .height = h * w * (c + 1), .split = split};
  for (const Convolution& convolution : convolutions_) {
    const int64_t k = leastK(convolution, split, timeLimit);
    variant.width += kColumnsPerPart * static_cast<int>(k);
    if (k == 0 || variant.width > longestSide_) return;
    variant.time = std::max(variant.time, convolution.time(h, w, c, k));
  }
  variants.push_back(variant);
  // One part more turns an odd length into an even one, which may line its centre up with its neighbours'.
  variant.width += kColumnsPerPart;
  if (variant.width > variant.height) variants.push_back(variant);
}

std::vector<placer::Variant> NodeModel::variants(double timeLimit) const {
  std::vector<placer::Variant> variants;
  for (int h = 1; 2 * h <= longestSide_; ++h)
    for (int w = 1; 2 * h * w <= longestSide_; ++w)
      for (int c = 1; h * w * (c + 1) <= longestSide_; ++c) addVariants(variants, {h, w, c}, timeLimit);
  return variants;
}

Parameters NodeModel::parametersOf(const placer::Variant& variant) const {
  const auto [h, w, c] = variant.split;
  Parameters parameters = {h, w, std::vector<int64_t>(convolutions_.size(), c)};
  for (const Convolution& convolution : convolutions_)
    parameters.k.push_back(leastK(convolution, variant.split, variant.time));
  parameters.k.back() += (variant.width - demandsOf(parameters).width) / kColumnsPerPart;
  return parameters;
}

}  // namespace waferloom::contest
