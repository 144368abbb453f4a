// Lowerings of ATen's products, softmaxes and embeddings. Argument numbers follow the ops' schemas.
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
      {"embedding", embedding},
      {"embedding_dense_backward", embeddingBackward},
  });
}

}  // namespace waferloom::csx
