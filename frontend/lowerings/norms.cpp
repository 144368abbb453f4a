// Lowerings of ATen's layer and batch norms. Argument numbers follow the ops' schemas.
#include <fmt/ranges.h>

#include "frontend/lowerings/call.h"
#include "frontend/lowerings/slices.h"
#include "support/error.h"

namespace waferloom::csx {
namespace {

using graph::Expr;

/// The last dimensions, as many as the normalised shape has.
Dims featureDims(const Expr& input, const c10::IValue& normalizedShape) {
  const Shape shape = input.shape();
  const Shape features = normalizedShape.toIntVector();
  if (features.size() > shape.size() || !std::equal(features.rbegin(), features.rend(), shape.rbegin()))
    fail(Status::InvalidInput, "its input is {}, which does not end in its normalized shape {}", shape, features);
  return without(allDims(shape.size()), allDims(shape.size() - features.size()));
}

Results layerNorm(const Call& call) {
  const Expr input = call.value(0);
  const Shape shape = input.shape();
  const Dims features = featureDims(input, call[1]);
  const Expr mean = keepDims(input.mean(features), shape, features);
  const Expr deviation = input - mean;
  const Expr inverseSpread =
      keepDims(1 / sqrt((deviation * deviation).mean(features) + call.number(4)), shape, features);
  // Subtracting again is cheaper than storing the deviations.
  Expr output = (input - mean) * inverseSpread;
  if (call.has(2)) output = output * call.value(2);
  if (call.has(3)) output = output + call.value(3);
  return {output, mean, inverseSpread};
}

Results layerNormBackward(const Call& call) {
  const Expr gradient = call.real(0);
  const Expr input = call.real(1);
  const Shape shape = input.shape();
  const Dims features = featureDims(input, call[2]);
  const Dims rows = without(allDims(input.rank()), features);
  const Expr inverseSpread = call.real(4);
  const Expr normalized = (input - call.real(3)) * inverseSpread;
  const c10::List<bool> wanted = call[7].toBoolList();

  Results gradients(3);
  if (wanted[1]) gradients[1] = (gradient * normalized).sum(rows);
  if (wanted[2]) gradients[2] = gradient.sum(rows);
  if (wanted[0]) {
    const Expr weighted = call.has(5) ? gradient * call.value(5) : gradient;
    const Expr shift = weighted.mean(features);
    const Expr tilt = (weighted * normalized).mean(features);
    const Expr centred = weighted - shift.restore(shape, features);
    gradients[0] = (centred - normalized * tilt.restore(shape, features)) * inverseSpread;
  }
  return gradients;
}

/// Statistics have one element for each channel, which is dimension 1.
struct Channels {
  explicit Channels(Shape input) : shape(std::move(input)), others(without(allDims(shape.size()), {1})) {}
  Expr spread(const Expr& perChannel) const { return perChannel.restore(shape, others); }

  Shape shape;
  Dims others;
};

/// It changes its running statistics, though its schema does not say so.
Results batchNorm(const Call& call) {
  const Expr input = call.real(0);
  const Channels channels(input.shape());
  const bool trains = call.flag(5);
  const Expr mean = trains ? input.mean(channels.others) : call.real(3);
  const Expr deviation = input - channels.spread(mean);
  const Expr variance = trains ? (deviation * deviation).mean(channels.others) : call.real(4);
  if (const double momentum = call.number(6); trains && call.has(3) && call.has(4)) {
    const auto count = static_cast<double>(elementCount(extentsOf(channels.shape, channels.others)));
    for (const auto& [index, latest] : {std::pair(3, mean), std::pair(4, variance * (count / (count - 1)))}) {
      const Expr kept = call.real(index) * (1 - momentum);
      call.tape().write(call[index].toTensor(), kept + latest * momentum);
    }
  }
  const Expr inverseSpread = 1 / sqrt(variance + call.number(7));
  const Expr scale = channels.spread(call.has(1) ? inverseSpread * call.real(1) : inverseSpread);
  Expr output = (input - channels.spread(mean)) * scale;
  if (call.has(2)) output = output + channels.spread(call.real(2));
  const Expr nothing = graph::zeros(call.builder(), {0}, ElementType::Float32);
  return {output, trains ? mean : nothing, trains ? inverseSpread : nothing};
}

Results batchNormBackward(const Call& call) {
  const Expr gradient = call.real(0);
  const Channels channels(gradient.shape());
  const bool trains = call.flag(7);
  const Expr inverseSpread = trains ? call.real(6) : 1 / sqrt(call.real(4) + call.number(8));
  const Expr mean = channels.spread(call.real(trains ? 5 : 3));
  const Expr deviation = call.real(1) - mean;
  const Expr normalized = deviation * channels.spread(inverseSpread);
  const Expr ofWeight = (gradient * normalized).sum(channels.others);
  const Expr ofBias = gradient.sum(channels.others);
  const double share = 1 / static_cast<double>(elementCount(extentsOf(channels.shape, channels.others)));
  Expr centred = gradient;
  if (trains) centred = centred - channels.spread(ofBias * share);
  if (trains) centred = centred - normalized * channels.spread(ofWeight * share);

  Results gradients = {centred * channels.spread(call.has(2) ? inverseSpread * call.real(2) : inverseSpread), ofWeight,
                       ofBias};
  for (size_t i = 0; i < gradients.size(); ++i)
    if (!call[9].toBoolList()[i]) gradients[i].reset();
  return gradients;
}

}  // namespace

void addNormLowerings(Lowerings& ops) {
  ops.insert({
      {"native_layer_norm", layerNorm},
      {"native_layer_norm_backward", layerNormBackward},
      {"native_batch_norm", batchNorm},
      {"native_batch_norm_backward", batchNormBackward},
  });
}

}  // namespace waferloom::csx
