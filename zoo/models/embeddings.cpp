#include "zoo/models/embeddings.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/embedding.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/where.h>

#include <bit>
#include <cmath>

namespace waferloom::zoo {
namespace {

/// Sines in the even channels, and cosines in the odd ones.
at::Tensor sinusoids(int64_t positions, int64_t width, c10::Device device) {
  constexpr double kLongestPeriod = 10000;
  std::vector<float> frequencies(width);
  for (int64_t channel = 0; channel < width; ++channel) {
    const int64_t pair = channel / 2;
    frequencies[channel] = static_cast<float>(std::pow(
        kLongestPeriod, -static_cast<double>(pair) / static_cast<double>(std::max<int64_t>(1, width / 2 - 1))));
  }
  const at::Tensor angles =
      at::arange(positions, at::device(device).dtype(at::kFloat)).unsqueeze(1) * at::tensor(frequencies).to(device);
  return at::where((at::arange(width) % 2 == 0).to(device), angles.sin(), angles.cos());
}

/// [heads, 1]. Heads beyond a power of two take every other slope of the next.
at::Tensor alibiSlopes(int64_t heads) {
  const auto whole = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(heads)));
  std::vector<float> slopes(heads);
  for (int64_t head = 0; head < heads; ++head) {
    const double rank = head < whole ? static_cast<double>(head + 1) : static_cast<double>(head - whole) + 0.5;
    slopes[head] = static_cast<float>(std::exp2(-8 * rank / static_cast<double>(whole)));
  }
  return at::tensor(slopes).unsqueeze(1);
}

/// The shortest distance of each bucket but the first. Half of them hold one distance, and the others widen up to 128.
/// The host works them out, so that no device's logarithm moves a boundary.
at::Tensor bucketStarts(int64_t buckets) {
  constexpr int64_t kFarthest = 128;
  const int64_t exact = buckets / 2;
  const at::Tensor distances = at::arange(std::max(kFarthest, exact) + 2);
  const at::Tensor widening = (distances.clamp_min(exact).to(at::kFloat) / exact).log() /
                              std::log(static_cast<double>(kFarthest) / static_cast<double>(exact)) * (buckets - exact);
  const at::Tensor bucketOf = at::where(distances < exact, distances, widening.to(at::kLong) + exact);
  return (bucketOf < at::arange(1, buckets).unsqueeze(1)).sum(1);
}

}  // namespace

Embeddings::Embeddings(Initializer& make, EmbeddingSpec spec, const at::Tensor& sharedWords) : spec_(std::move(spec)) {
  const auto table = [&](int64_t rows) { return spec_.distribution(make, {rows, spec_.width}); };
  words_ = addModule<Embedding>(*this, "word_embeddings", sharedWords.defined() ? sharedWords : table(spec_.vocabSize),
                                spec_.paddingId);
  if (spec_.positions == "learned") {
    learned_ = addModule<Embedding>(*this, "position_embeddings.embed", table(spec_.positionCount));
  } else if (spec_.positions == "fixed") {
    fixed_ = groupAt(*this, "position_embeddings")
                 .register_parameter("fpe", sinusoids(spec_.positionCount, spec_.width, make.device()),
                                     /*requires_grad=*/false);
  } else if (spec_.positions == "alibi") {
    slopes_ = groupAt(*this, "position_embed_helper")
                  .register_parameter("slopes", alibiSlopes(spec_.heads).to(make.device()), spec_.trainsSlopes);
  } else if (spec_.positions == "relative") {
    relative_ = addModule<Embedding>(*this, "position_embed_helper.relative_attention_bias",
                                     xavierUniform()(make, {spec_.buckets, spec_.heads}));
  }
}

at::Tensor Embeddings::forward(const at::Tensor& ids, const at::Tensor& positions) const {
  const at::Tensor tokens = words_->forward(ids);
  if (learned_) return tokens + learned_->forward(positions.expand_as(ids));
  return fixed_.defined() ? tokens + at::embedding(fixed_, positions.expand_as(ids)) : tokens;
}

Sight Embeddings::sight(const at::Tensor& positions) const {
  const int64_t length = positions.size(1);
  if (spec_.positions == "rotary") return {.rotation = Rotation(spec_.rotary, positions)};
  if (relative_) return {relativeBias(length, positions)};
  if (!slopes_.defined()) return {};
  return {slopes_.view({1, -1, 1, 1}) * (distancesBack(length, positions).abs().to(at::kFloat) / -spec_.alibiStretch)};
}

at::Tensor Embeddings::relativeBias(int64_t length, const at::Tensor& like) const {
  const at::Tensor back = distancesBack(length, like);
  const int64_t eachWay = spec_.looksBothWays ? spec_.buckets / 2 : spec_.buckets;
  const at::Tensor distance = spec_.looksBothWays ? back.abs() : back;
  at::Tensor buckets = (distance.unsqueeze(2) >= bucketStarts(eachWay).to(like.device())).sum(2);
  if (spec_.looksBothWays) buckets = at::where(back < 0, buckets + eachWay, buckets);
  return relative_->forward(buckets).permute({2, 0, 1}).unsqueeze(0);
}

}  // namespace waferloom::zoo
