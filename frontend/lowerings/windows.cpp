#include "frontend/lowerings/windows.h"

#include <ATen/ops/zeros.h>
#include <fmt/ranges.h>

#include "frontend/lowerings/slices.h"
#include "support/error.h"

namespace waferloom::csx {

using graph::Expr;

int64_t Sliding::countIn(int64_t extent, bool roundsUp) const {
  if (size < 1 || stride < 1 || dilation < 1 || padding < 0)
    fail(Status::InvalidInput, "its window, stride and dilation must be at least 1, and its padding at least 0");
  const int64_t reach = dilation * (size - 1) + 1;
  const int64_t room = extent + 2 * padding - reach + (roundsUp ? stride - 1 : 0);
  if (room < 0)
    fail(Status::InvalidInput, "its window spans {} elements, and its padded input {}", reach, extent + 2 * padding);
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

/// Selecting, unlike a weight of zero, keeps an infinity that is not tapped from making a NaN.
Expr Windows::Axis::masked(const Expr& unfolded, int dim, double filler) const {
  if (!hasAbsentTaps) return unfolded;
  return select(~equal(weights.broadcast(unfolded.shape(), {dim, dim + 1}), 0), unfolded, filler);
}

Expr Windows::Axis::weighted(const Expr& unfolded, int dim) const {
  return masked(unfolded, dim, 0) * weights.broadcast(unfolded.shape(), {dim, dim + 1}).to(unfolded.element());
}

Expr Windows::masked(const Expr& unfolded) const {
  Expr present = unfolded;
  for (int dim = firstDim(unfolded.rank(), 2); const Axis& axis : axes_) {
    present = axis.masked(present, dim, 0);
    dim += 2;
  }
  return present;
}

Expr Windows::unfold(const Expr& input) const {
  Expr unfolded = input;
  for (int dim = firstDim(input.rank(), 1); const Axis& axis : axes_) {
    unfolded = axis.unfold(unfolded, dim);
    dim += 2;
  }
  return masked(unfolded);
}

Expr Windows::fold(const Expr& unfolded) const {
  Expr folded = masked(unfolded);
  for (int dim = firstDim(unfolded.rank(), 2); const Axis& axis : axes_) folded = axis.fold(folded, dim++);
  return folded;
}

std::array<Expr, 2> Windows::largest(const Expr& input) const {
  const double never = lowestOf(ElementType::Float32);
  const Shape shape = input.shape();
  const Shape plane(shape.begin() + firstDim(input.rank(), 1), shape.end());
  if (elementCount(plane) > kLargestExactFloat)
    fail(Status::Unsupported, "a channel can have 2^24 elements, not {}", plane);
  Expr values = input;
  // Negated, so that the first is the largest.
  Expr places = -graph::iota(input.builder(), plane).to(ElementType::Float32).expand(shape);
  for (int dim = firstDim(input.rank(), 1); const Axis& axis : axes_) {
    const Expr taps = axis.masked(axis.unfold(values, dim), dim, lowestOf(input.element()));
    values = taps.max({dim + 1});
    const Expr leads = equal(taps, values.restore(taps.shape(), {dim + 1})) | isNan(taps);
    places = select(leads, axis.masked(axis.unfold(places, dim), dim, never), never).max({dim + 1});
    ++dim;
  }
  return {values, (-places).to(ElementType::Int64)};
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
