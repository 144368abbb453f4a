#include "ir/program/box.h"

#include <ranges>
#include <span>

#include "support/arithmetic.h"

namespace waferloom {
namespace {

/// A run is at most a partial first row, some whole rows and a partial last row, and so on inwards.
void appendBoxes(const Shape& shape, std::span<const int> dims, Interval run, Box box, std::vector<Box>& boxes) {
  if (run.empty()) return;
  if (dims.empty()) {
    boxes.push_back(box);
    return;
  }
  const std::span<const int> inner = dims.subspan(1);
  int64_t rowLength = 1;
  for (const int dim : inner) rowLength *= shape[dim];
  const auto appendPartOf = [&](int64_t row) {
    box.ranges[dims.front()] = {row, row + 1};
    const int64_t start = row * rowLength;
    appendBoxes(shape, inner, {std::max<int64_t>(run.begin - start, 0), std::min(run.end - start, rowLength)}, box,
                boxes);
  };
  const Interval wholeRows = {ceilDiv(run.begin, rowLength), run.end / rowLength};
  if (run.begin % rowLength != 0) appendPartOf(wholeRows.begin - 1);
  if (!wholeRows.empty()) {
    box.ranges[dims.front()] = wholeRows;
    boxes.push_back(box);
  }
  if (run.end % rowLength != 0 && wholeRows.end >= wholeRows.begin) appendPartOf(wholeRows.end);
}

}  // namespace

Box Box::whole(const Shape& shape) {
  Box box;
  for (size_t dim = 0; dim < kMaxRank; ++dim) box.ranges[dim] = {0, dim < shape.size() ? shape[dim] : 1};
  return box;
}

Box Box::sliced(const Shape& shape, const std::optional<Slice>& slice, int64_t iteration) {
  Box box = whole(shape);
  if (!slice) return box;
  box.ranges[slice->dim] = slice->range(shape, iteration);
  int64_t row = (iteration + slice->ahead) / ceilDiv(shape[slice->dim], slice->size);
  for (const int dim : std::views::reverse(slice->within)) {
    box.ranges[dim] = {row % shape[dim], row % shape[dim] + 1};
    row /= shape[dim];
  }
  return box;
}

std::vector<Box> boxesOf(const Shape& shape, const Dims& dims, Interval run) {
  std::vector<Box> boxes;
  appendBoxes(shape, dims, run, Box::whole(shape), boxes);
  return boxes;
}

View View::rowMajor(const Shape& shape, int64_t origin, int64_t elementBytes) {
  View view{.origin = origin};
  int64_t stride = elementBytes;
  for (size_t dim = shape.size(); dim-- > 0; stride *= shape[dim]) view.strides[dim] = stride;
  return view;
}

View View::from(const Offsets& offsets) const {
  View view = *this;
  for (int dim = 0; dim < kMaxRank; ++dim) view.origin += offsets[dim] * strides[dim];
  return view;
}

View View::under(const Dims& subscripts) const {
  View view{.origin = origin};
  for (size_t dim = 0; dim < subscripts.size(); ++dim) view.strides[subscripts[dim]] = strides[dim];
  return view;
}

}  // namespace waferloom
