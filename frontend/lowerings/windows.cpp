#include "frontend/lowerings/windows.h"

#include <ATen/ops/zeros.h>

#include "frontend/lowerings/slices.h"
#include "support/error.h"

namespace waferloom::csx {

using graph::Expr;

int64_t Sliding::countIn(int64_t extent, bool roundsUp) const {
  if (size < 1 || stride < 1 || dilation < 1 || padding < 0)
    fail(Status::InvalidInput, "its window, stride and dilation must be at least 1, and its padding at least 0");
  const int64_t reach = dilation * (size - 1) + 1;
  const int64_t room = extent + 2 * padding - reach + (roundsUp ? stride - 1 : 0);
  if (room < 0) fail(Status::InvalidInput, "its window spans {} elements, and its padded input {}", reach, extent + 2 * padding);
  const int64_t last = room / stride;
  return roundsUp && last * stride >= extent + padding ? last : last + 1;
}

Taps Sliding::taps(int64_t count) const {
  Taps taps(count);
  for (int64_t output = 0; output < count; ++output)
    for (int64_t tap = 0; tap < size; ++tap) taps[output].push_back({output * stride - padding + tap * dilation});
  return taps;
}

Windows::Windows(const Call& call, const Shape& extents, const std::vector<Taps>& taps) {
  for (const Taps& outputs : taps) {
    const int64_t extent = extents[axes_.size()];
    int64_t width = 1;
    for (const std::vector<Tap>& row : outputs) width = std::max(width, std::ssize(row));
    const at::Tensor positions = at::zeros({std::ssize(outputs), width}, at::kLong);
    const at::Tensor weights = at::zeros(positions.sizes(), at::kFloat);
    bool isIdentity = width == 1 && std::ssize(outputs) == extent;
    int64_t present = 0;
    for (int64_t output = 0; output < std::ssize(outputs); ++output)
      for (int64_t place = output * width; const Tap& tap : outputs[output]) {
        isIdentity &= tap.position == output;
        if (tap.position >= 0 && tap.position < extent) {
          positions.data_ptr<int64_t>()[place] = tap.position;
          weights.data_ptr<float>()[place] = static_cast<float>(tap.weight);
          ++present;
        }
        ++place;
      }
    axes_.push_back({extent, call.read(positions), call.read(weights), isIdentity, present < positions.numel()});
  }
}

Expr Windows::Axis::unfold(const Expr& input, int dim) const {
  return isIdentity ? input.reshape(replacing(input.shape(), dim, positions.shape())) : take(input, dim, positions);
}

Expr Windows::Axis::fold(const Expr& unfolded, int dim) const {
  return isIdentity ? unfolded.reshape(replacing(unfolded.shape(), dim, {extent}, 2))
                    : put(unfolded, dim, positions, extent);
}

/// Selecting keeps an infinity that is not tapped from making a NaN.
Expr Windows::Axis::weighted(const Expr& unfolded, int dim) const {
  const Expr factors = weights.broadcast(unfolded.shape(), {dim, dim + 1});
  const Expr terms = unfolded * factors.to(unfolded.element());
  return hasAbsentTaps ? select(~equal(factors, 0), terms, 0) : terms;
}

Dims Windows::tapDims(int rank) const {
  Dims dims;
  for (int dim = firstDim(rank, 2) + 1; dim < rank; dim += 2) dims.push_back(dim);
  return dims;
}

Expr Windows::arePresent(const Shape& shape) const {
  Expr present = graph::integer(axes_.front().weights.builder(), 1, ElementType::Bool);
  for (int dim = firstDim(static_cast<int>(shape.size()), 2); const Axis& axis : axes_) {
    if (axis.hasAbsentTaps) present = present & ~equal(axis.weights.broadcast(shape, {dim, dim + 1}), 0);
    dim += 2;
  }
  return present;
}

Expr Windows::positions(const Shape& shape) const {
  Expr position = axes_.front().positions.scalar(0);
  for (int dim = firstDim(static_cast<int>(shape.size()), 2); const Axis& axis : axes_) {
    position = position * static_cast<double>(axis.extent);
    position = position + axis.positions.broadcast(shape, {dim, dim + 1});
    dim += 2;
  }
  return position;
}

Expr Windows::unfold(const Expr& input, double absent) const {
  Expr unfolded = input;
  for (int dim = firstDim(input.rank(), 1); const Axis& axis : axes_) {
    unfolded = axis.unfold(unfolded, dim);
    dim += 2;
  }
  return std::ranges::any_of(axes_, &Axis::hasAbsentTaps) ? select(arePresent(unfolded.shape()), unfolded, absent)
                                                          : unfolded;
}

Expr Windows::fold(const Expr& unfolded) const {
  Expr folded = unfolded;
  if (std::ranges::any_of(axes_, &Axis::hasAbsentTaps)) folded = select(arePresent(folded.shape()), folded, 0);
  for (int dim = firstDim(unfolded.rank(), 2); const Axis& axis : axes_) folded = axis.fold(folded, dim++);
  return folded;
}

Expr Windows::resample(const Expr& input) const {
  Expr output = input;
  for (int dim = firstDim(input.rank(), 1); const Axis& axis : axes_) {
    output = axis.weighted(axis.unfold(output, dim), dim).sum({dim + 1});
    ++dim;
  }
  return output;
}

Expr Windows::resampleBack(const Expr& gradient) const {
  Expr input = gradient;
  for (int dim = firstDim(gradient.rank(), 1); const Axis& axis : axes_) {
    const Expr repeated = input.restore(replacing(input.shape(), dim, axis.positions.shape()), {dim + 1});
    input = axis.fold(axis.weighted(repeated, dim), dim);
    ++dim;
  }
  return input;
}

}  // namespace waferloom::csx
