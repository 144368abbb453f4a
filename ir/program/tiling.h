#pragma once

#include <array>
#include <vector>

#include "ir/program/box.h"

namespace waferloom {

/// A block's position among the blocks of its rectangle.
using BlockIndex = std::array<int64_t, 2>;

/// A layout on a coarsened grid: what each block of neighbouring PEs holds once their tiles are joined.
class Tiling {
 public:
  /// What one column, or row, of blocks holds.
  struct Band {
    Interval run;
    std::vector<Box> boxes;
    /// The same, less what earlier bands hold too.
    std::vector<Box> ownBoxes;
  };

  Tiling(Shape shape, Layout layout, const GridSize& blockSize);

  const Layout& layout() const { return layout_; }
  const std::vector<Band>& bands(int axis) const { return bands_[axis]; }

  int64_t blockCount() const { return std::ssize(bands_[kX]) * std::ssize(bands_[kY]); }
  BlockIndex block(int64_t number) const { return {number % std::ssize(bands_[kX]), number / std::ssize(bands_[kX])}; }
  int64_t numberOf(const BlockIndex& block) const { return block[kY] * std::ssize(bands_[kX]) + block[kX]; }

  int64_t elementCount(const BlockIndex& block) const;
  /// Over all blocks, copies included.
  int64_t totalElementCount() const;

  /// Calls `visit` with each box of the block's tile that lies within `clip`.
  template <typename Visit>
  void forEachBox(const BlockIndex& block, const Box& clip, const Visit& visit) const {
    for (const Box& y : bands_[kY][block[kY]].boxes)
      for (const Box& x : bands_[kX][block[kX]].boxes)
        if (const Box box = x & y; box.meets(clip)) visit(box & clip);
  }

  /// The block's tile, stored densely from `address`. With a window, only slice number `slice` is stored.
  View view(const BlockIndex& block, int64_t address, int64_t elementBytes, const std::optional<Window>& window = {},
            int64_t slice = 0) const;

 private:
  Shape shape_;
  Layout layout_;
  std::array<std::vector<Band>, 2> bands_;
  /// From the innermost: a whole dimension, or the last of an axis's dimensions standing for them all.
  Dims storageOrder_;
  int64_t unsplitElements_ = 1;
};

}  // namespace waferloom
