// Lowerings of ATen's products, norms, embeddings and losses. Argument numbers follow the ops' schemas.
#include <ATen/core/Reduction.h>
#include <fmt/ranges.h>

#include <limits>

#include "frontend/lowerings/call.h"
#include "frontend/lowerings/slices.h"
#include "support/error.h"

namespace waferloom::csx {
namespace {

using graph::Comparison;
using graph::Expr;
using graph::SoftmaxForm;

Expr matrixProduct(const Call& call, size_t first, std::string_view einsum) {
  const Expr left = call.value(first);
  const Expr right = call.value(first + 1);
  if (left.element() != right.element()) fail(Status::InvalidInput, "its factors have different types");
  if (left.isReal()) return product(einsum, left, right);
  // The product kernel has no integers.
  const Einsum relation = Einsum::parse(einsum).value();
  const Shape extents = Einsum{relation.inputs, {}}.extents({left.shape(), right.shape()});
  const Expr factor = left.broadcast(extents, relation.inputs[0]);
  return (factor * right.broadcast(extents, relation.inputs[1]))
      .sum(without(allDims(extents.size()), relation.outputs[0]));
}

/// For ops of the form (input, left, right, beta, alpha).
Lowering addingProduct(std::string_view einsum) {
  return [=](const Call& call) {
    Expr result = matrixProduct(call, 1, einsum);
    if (call.number(4) != 1) result = result * call.number(4);
    if (call.number(3) == 0) return result;
    return result + (call.number(3) == 1 ? call.value(0) : call.value(0) * call.number(3));
  };
}

Lowering softmaxForward(SoftmaxForm form) {
  return [=](const Call& call) {
    const Expr input = call.value(0);
    return input.isEmpty() ? input : softmax(withADim(input), call.dim(1), form).reshape(input.shape());
  };
}

Lowering softmaxBackward(SoftmaxForm form) {
  return [=](const Call& call) {
    const Expr gradient = call.real(0);
    if (gradient.isEmpty()) return gradient;
    return softmaxGrad(withADim(gradient), withADim(call.real(1)), call.dim(2), form).reshape(gradient.shape());
  };
}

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

/// The subscripts in an embedding of indices with this rank: its tokens' dimensions, then a feature, then a table row.
struct EmbeddingDims {
  explicit EmbeddingDims(int indexRank)
      : indices(allDims(indexRank)), embedded(allDims(indexRank + 1)), table{indexRank + 1, indexRank} {}
  Dims indices;
  Dims embedded;
  Dims table;
};

Expr embedding(const Call& call) {
  const Expr table = call.value(0);
  const Expr indices = call.value(1);
  if (table.rank() != 2 || indices.isReal()) fail(Status::InvalidInput, "it needs a matrix, and integers as indices");
  const EmbeddingDims dims(indices.rank());
  Shape shape = indices.shape();
  shape.push_back(table.shape().at(1));
  return lookup({{dims.indices, dims.table}, {dims.embedded}}, dims.table[0], indices, table, shape);
}

Expr embeddingBackward(const Call& call) {
  Expr gradient = call.real(0);
  const Expr indices = call.value(1);
  const EmbeddingDims dims(indices.rank());
  if (const int64_t paddingRow = call[3].toInt(); paddingRow >= 0) {
    const Expr isPadding = compare(indices, Comparison::Equal, call.value(3, indices.element()));
    gradient = select(isPadding.broadcast(gradient.shape(), dims.indices), gradient.scalar(0), gradient);
  }
  const Expr total = lookup({{dims.indices, dims.embedded}, {dims.table}}, dims.table[0], indices, gradient,
                            {call[2].toInt(), gradient.shape().back()});
  if (!call.flag(4)) return total;
  const Expr uses = put(total.scalar(1).expand(indices.shape()), 0, indices, call[2].toInt());
  return total / maximum(uses, uses.scalar(1)).broadcast(total.shape(), {0});
}

/// What `nll_loss` and its gradient share. Their arguments run (input, target, weight, reduction, ignore_index).
struct Targets {
  Targets(const Call& call, size_t first)
      : shape(call.shape(first)),
        classDim(shape.size() > 1 ? 1 : 0),
        samples(without(allDims(shape.size()), {classDim})),
        classes(classesOf(call, first + 1, extentsOf(shape, samples))),
        counted(compare(classes, Comparison::NotEqual, call.value(first + 4))),
        reduction(call[first + 3].toInt()) {
    if (!call.has(first + 2)) return;
    if (call.shape(first + 2) != Shape{shape[classDim]})
      fail(Status::InvalidInput, "it has {} classes, and weights {}", shape[classDim], call.shape(first + 2));
    weights = select(oneHot(), call.real(first + 2).broadcast(shape, {classDim}), 0).sum({classDim});
  }

  static Expr classesOf(const Call& call, size_t index, const Shape& needed) {
    if (elementCount(call.shape(index)) != elementCount(needed) || (!needed.empty() && call.shape(index) != needed))
      fail(Status::InvalidInput, "its targets are {}, and its input needs {}", call.shape(index), needed);
    if (call.element(index) == ElementType::Float32) fail(Status::InvalidInput, "its targets must be integers");
    return call.value(index, ElementType::Int64).reshape(needed);
  }

  Expr oneHot() const {
    return equal(graph::positions(classes.builder(), shape, classDim), classes.broadcast(shape, samples));
  }
  Expr weighted(const Expr& perSample) const { return weights ? perSample * *weights : perSample; }

  Shape shape;
  int classDim;
  Dims samples;
  Expr classes;
  Expr counted;
  int64_t reduction;
  /// Of each sample's class.
  std::optional<Expr> weights;
};

Results nllLoss(const Call& call) {
  const Targets targets(call, 0);
  const Expr input = call.real(0);
  const Expr zero = input.scalar(0);
  const Expr picked = targets.weighted(select(targets.oneHot(), input, zero).sum({targets.classDim}));
  // A kernel cannot raise an error, and a class that does not exist must not pass as a loss of zero.
  const Expr exists = compare(targets.classes, Comparison::GreaterOrEqual, targets.classes.scalar(0)) &
                      (targets.classes < graph::integer(call.builder(), targets.shape[targets.classDim]));
  const Expr checked = select(exists, -picked, input.scalar(std::numeric_limits<double>::quiet_NaN()));
  const Expr losses = select(targets.counted, checked, zero);
  if (targets.reduction == at::Reduction::None) return {losses, zero};
  const Dims all = allDims(losses.rank());
  const Expr count = targets.weighted(targets.counted.to(ElementType::Float32)).sum(all);
  return {targets.reduction == at::Reduction::Mean ? losses.sum(all) / count : losses.sum(all), count};
}

Expr nllLossBackward(const Call& call) {
  const Targets targets(call, 1);
  Expr gradient = -call.real(0);
  if (targets.reduction == at::Reduction::Mean) gradient = gradient / call.real(6);
  const Expr zero = gradient.scalar(0);
  const Expr perSample = select(targets.counted, targets.weighted(gradient), zero);
  return select(targets.oneHot(), perSample.broadcast(targets.shape, targets.samples), zero);
}

}  // namespace

void addLayerLowerings(Lowerings& ops) {
  ops.insert({
      {"dot", [](const Call& call) { return matrixProduct(call, 0, "a,a->."); }},
      {"vdot", [](const Call& call) { return matrixProduct(call, 0, "a,a->."); }},
      {"mm", [](const Call& call) { return matrixProduct(call, 0, "ac,cb->ab"); }},
      {"bmm", [](const Call& call) { return matrixProduct(call, 0, "abd,adc->abc"); }},
      {"addmv", addingProduct("ab,b->a")},
      {"addmm", addingProduct("ac,cb->ab")},
      {"addbmm", addingProduct("cad,cdb->ab")},
      {"baddbmm", addingProduct("abd,adc->abc")},
      {"_softmax", softmaxForward(SoftmaxForm::Plain)},
      {"_safe_softmax", softmaxForward(SoftmaxForm::Safe)},
      {"_log_softmax", softmaxForward(SoftmaxForm::Log)},
      {"_softmax_backward_data", softmaxBackward(SoftmaxForm::Plain)},
      {"_log_softmax_backward_data", softmaxBackward(SoftmaxForm::Log)},
      {"native_layer_norm", layerNorm},
      {"native_layer_norm_backward", layerNormBackward},
      {"native_batch_norm", batchNorm},
      {"native_batch_norm_backward", batchNormBackward},
      {"embedding", embedding},
      {"embedding_dense_backward", embeddingBackward},
      {"nll_loss_forward", nllLoss},
      {"nll_loss2d_forward", nllLoss},
      {"nll_loss_backward", nllLossBackward},
      {"nll_loss2d_backward", nllLossBackward},
  });
}

}  // namespace waferloom::csx
