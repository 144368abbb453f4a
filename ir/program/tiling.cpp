#include "ir/program/tiling.h"

namespace waferloom {

Tiling::Tiling(Shape shape, Layout layout, const GridSize& blockSize)
    : shape_(std::move(shape)), layout_(std::move(layout)) {
  for (const int axis : kAxes) {
    const AxisLayout& along = layout_.axes[axis];
    const int64_t peCount = layout_.rectangle.size[axis];
    int64_t covered = 0;
    for (int64_t pe = 0; pe < peCount; pe += blockSize[axis]) {
      const Interval run = along.held(shape_, peCount, {pe, std::min(peCount, pe + blockSize[axis])});
      bands_[axis].push_back({run, boxesOf(shape_, along.dims, run),
                              boxesOf(shape_, along.dims, {std::max(covered, run.begin), run.end})});
      covered = std::max(covered, run.end);
    }
  }

  // The tensor's last dimension stays innermost, for the kernels. Otherwise the y split goes outermost, so that a
  // block as wide as the rectangle holds plain rows whatever the x split is.
  const int rank = static_cast<int>(shape_.size());
  const auto endsSplit = [&](int axis, int dim) {
    return layout_.axes[axis].isSplit() && layout_.axes[axis].dims.back() == dim;
  };
  const bool yIsOutermost = layout_.axes[kY].isSplit() && !endsSplit(kY, rank - 1);
  for (int dim = rank - 1; dim >= 0; --dim) {
    if (!layout_.splits(dim)) unsplitElements_ *= shape_[dim];
    if (!layout_.splits(dim) || endsSplit(kX, dim) || (endsSplit(kY, dim) && !yIsOutermost))
      storageOrder_.push_back(dim);
  }
  if (yIsOutermost) storageOrder_.push_back(layout_.axes[kY].dims.back());
}

int64_t Tiling::elementCount(const BlockIndex& block) const {
  return bands_[kX][block[kX]].run.size() * bands_[kY][block[kY]].run.size() * unsplitElements_;
}

int64_t Tiling::totalElementCount() const {
  int64_t total = unsplitElements_;
  for (const std::vector<Band>& bands : bands_) {
    int64_t length = 0;
    for (const Band& band : bands) length += band.run.size();
    total *= length;
  }
  return total;
}

View Tiling::view(const BlockIndex& block, int64_t address, int64_t elementBytes, const std::optional<Window>& window,
                  int64_t slice) const {
  View view{.origin = address};
  int64_t stride = elementBytes;
  Box held = Box::sliced(shape_, window ? std::optional(window->slice()) : std::nullopt, slice);
  // A short last slice is laid out like the others.
  if (window) held.ranges[window->dim].end = held.ranges[window->dim].begin + window->size;
  for (const int dim : storageOrder_) {
    Interval run = held.ranges[dim];
    view.strides[dim] = stride;

    for (const int axis : kAxes) {
      const Dims& split = layout_.axes[axis].dims;
      if (split.empty() || split.back() != dim) continue;
      run = bands_[axis][block[axis]].run;
      for (size_t i = split.size() - 1; i > 0; --i)
        view.strides[split[i - 1]] = view.strides[split[i]] * shape_[split[i]];
    }
    view.origin -= run.begin * stride;
    stride *= run.size();
  }
  return view;
}

}  // namespace waferloom
