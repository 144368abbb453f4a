// Lowerings of ATen's products, reductions, norms, embeddings and losses. Argument numbers follow the ops' schemas.
#include <ATen/core/Reduction.h>

#include <limits>

#include "frontend/call.h"
#include "support/error.h"

namespace waferloom::csx {
namespace {

using graph::Comparison;
using graph::Expr;
using graph::SoftmaxForm;

Expr matrixProduct(const Call& call, size_t first, std::string_view einsum) {
  const Expr left = call.value(first);
  return product(einsum, left, call.value(first + 1));
}

Expr addmm(const Call& call) {
  Expr result = matrixProduct(call, 1, "ac,cb->ab");
  if (call.number(4) != 1) result = result * call.number(4);
  if (call.number(3) == 0) return result;
  return result + (call.number(3) == 1 ? call.value(0) : call.value(0) * call.number(3));
}

/// With extent 1 for each dimension that a reduction of `shape` over `dims` took away.
Expr keepDims(const Expr& reduced, Shape shape, const Dims& dims) {
  for (const int dim : dims) shape[dim] = 1;
  return reduced.reshape(shape);
}

/// For ops of the form (input, ..., dims, keepdim, ...).
Lowering reduction(size_t dimsArgument, const std::function<Expr(const Call&, const Dims&)>& reduce) {
  return [=](const Call& call) {
    const Dims dims = call.dims(dimsArgument);
    const Expr reduced = reduce(call, dims);
    return call[dimsArgument + 1].toBool() ? keepDims(reduced, call.shape(0), dims) : reduced;
  };
}

Expr sum(const Call& call, const Dims& dims) {
  const bool counts =
      call.element(0) == ElementType::Bool && elementCount(extentsOf(call.shape(0), dims)) <= kLargestExactFloat;
  const bool givesFloat = call.element(call.size() - 1) == ElementType::Float32;
  if (!counts && !givesFloat) fail(Status::Unsupported, "it sums integers; convert them to float32 first");
  return call.real(0).sum(dims);
}

Expr vectorNorm(const Call& call, const Dims& dims) {
  if (call.number(1) != 2) fail(Status::Unsupported, "only the norm of order 2 has a lowering, not {}", call.number(1));
  const Expr input = call.real(0);
  return sqrt((input * input).sum(dims));
}

Expr positionOfMaximum(const Call& call) {
  if (!call.has(1)) fail(Status::Unsupported, "it needs a dimension");
  const Expr position = argmax(call.value(0), call.dim(1));
  return call[2].toBool() ? keepDims(position, call.shape(0), {call.dim(1)}) : position;
}

Lowering softmaxForward(SoftmaxForm form) {
  return [=](const Call& call) { return softmax(call.value(0), call.dim(1), form); };
}

Lowering softmaxBackward(SoftmaxForm form) {
  return [=](const Call& call) {
    const Expr gradient = call.real(0);
    return softmaxGrad(gradient, call.real(1), call.dim(2), form);
  };
}

/// The last dimensions, as many as the normalised shape has.
Dims featureDims(const Expr& input, const c10::IValue& normalizedShape) {
  return without(allDims(input.rank()), allDims(input.rank() - normalizedShape.toIntVector().size()));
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
  const EmbeddingDims dims(indices.rank());
  Shape shape = indices.shape();
  shape.push_back(table.shape().at(1));
  return lookup({{dims.indices, dims.table}, {dims.embedded}}, dims.table[0], indices, table, shape);
}

Expr embeddingBackward(const Call& call) {
  if (call[4].toBool()) fail(Status::Unsupported, "scale_grad_by_freq has no lowering");
  Expr gradient = call.real(0);
  const Expr indices = call.value(1);
  const EmbeddingDims dims(indices.rank());
  if (const int64_t paddingRow = call[3].toInt(); paddingRow >= 0) {
    const Expr isPadding = compare(indices, Comparison::Equal, call.value(3, indices.element()));
    gradient = select(isPadding.broadcast(gradient.shape(), dims.indices), gradient.scalar(0), gradient);
  }
  return lookup({{dims.indices, dims.embedded}, {dims.table}}, dims.table[0], indices, gradient,
                {call[2].toInt(), gradient.shape().back()});
}

/// What `nll_loss` and its gradient share. Their arguments run (input, target, weight, reduction, ignore_index).
struct Targets {
  Targets(const Call& call, size_t first)
      : shape(call.shape(first)),
        classes(call.value(first + 1, ElementType::Int64)),
        counted(compare(classes, Comparison::NotEqual, call.value(first + 4))),
        reduction(call[first + 3].toInt()) {
    if (shape.size() != 2 || call.has(first + 2))
      fail(Status::Unsupported, "it has a lowering only for a batch of rows, without class weights");
  }

  Expr oneHot() const {
    return compare(graph::positions(classes.builder(), shape, 1), Comparison::Equal, classes.broadcast(shape, {0}));
  }

  Shape shape;
  Expr classes;
  Expr counted;
  int64_t reduction;
};

Results nllLoss(const Call& call) {
  const Targets targets(call, 0);
  const Expr input = call.real(0);
  const Expr zero = input.scalar(0);
  const Expr picked = select(targets.oneHot(), input, zero).sum({1});
  // A kernel cannot raise an error, and a class that does not exist must not pass as a loss of zero.
  const Expr exists = compare(targets.classes, Comparison::GreaterOrEqual, targets.classes.scalar(0)) &
                      compare(targets.classes, Comparison::Less, graph::integer(call.builder(), targets.shape[1]));
  const Expr checked = select(exists, -picked, input.scalar(std::numeric_limits<double>::quiet_NaN()));
  const Expr losses = select(targets.counted, checked, zero);
  if (targets.reduction == at::Reduction::None) return {losses, zero};
  const Expr count = targets.counted.to(ElementType::Float32).sum({0});
  return {targets.reduction == at::Reduction::Mean ? losses.sum({0}) / count : losses.sum({0}), count};
}

Expr nllLossBackward(const Call& call) {
  const Targets targets(call, 1);
  Expr gradient = -call.real(0);
  if (targets.reduction == at::Reduction::Mean) gradient = gradient / call.real(6);
  const Expr zero = gradient.scalar(0);
  const Expr perRow = select(targets.counted, gradient, zero);
  return select(targets.oneHot(), perRow.broadcast(targets.shape, {0}), zero);
}

}  // namespace

void addLayerLowerings(Lowerings& lowerings) {
  lowerings.insert({
      {"mm", [](const Call& call) { return matrixProduct(call, 0, "ac,cb->ab"); }},
      {"bmm", [](const Call& call) { return matrixProduct(call, 0, "abd,adc->abc"); }},
      {"addmm", addmm},
      {"sum", reduction(1, sum)},
      {"mean", reduction(1, [](const Call& call, const Dims& dims) { return call.real(0).mean(dims); })},
      {"amax", reduction(1, [](const Call& call, const Dims& dims) { return call.value(0).max(dims); })},
      {"linalg_vector_norm", reduction(2, vectorNorm)},
      {"argmax", positionOfMaximum},
      {"_softmax", softmaxForward(SoftmaxForm::Plain)},
      {"_safe_softmax", softmaxForward(SoftmaxForm::Safe)},
      {"_log_softmax", softmaxForward(SoftmaxForm::Log)},
      {"_softmax_backward_data", softmaxBackward(SoftmaxForm::Plain)},
      {"_log_softmax_backward_data", softmaxBackward(SoftmaxForm::Log)},
      {"native_layer_norm", layerNorm},
      {"native_layer_norm_backward", layerNormBackward},
      {"embedding", embedding},
      {"embedding_dense_backward", embeddingBackward},
      {"nll_loss_forward", nllLoss},
      {"nll_loss_backward", nllLossBackward},
  });
}

}  // namespace waferloom::csx
