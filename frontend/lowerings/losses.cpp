// Lowerings of ATen's losses over classes. Argument numbers follow the ops' schemas.
#include <ATen/core/Reduction.h>
#include <fmt/ranges.h>

#include <limits>

#include "frontend/lowerings/call.h"
#include "support/error.h"

namespace waferloom::csx {
namespace {

using graph::Comparison;
using graph::Expr;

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

void addLossLowerings(Lowerings& ops) {
  ops.insert({
      {"nll_loss_forward", nllLoss},
      {"nll_loss2d_forward", nllLoss},
      {"nll_loss_backward", nllLossBackward},
      {"nll_loss2d_backward", nllLossBackward},
  });
}

}  // namespace waferloom::csx
