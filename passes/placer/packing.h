// Packing: from an order of the kernels, cut into rows and stacks, to shapes and positions.
//
// The order snakes through the rows. In a row, each kernel is as narrow as the row's height allows, and its centre is
// on the row's middle, so a chain has no wire across the row. A stack takes the place of one kernel.
//
//   +---+--+--+----+      0 | 1 | 2 | (3 over 4)
//   | 0 |1 |2 | 3  |      then, from the right, 5 | 6 | 7
//   |   |  |  +----+
//   |   |  |  | 4  |
//   +---+-++--+-+--+
//   |  7  |  6  |5 |
//   +-----+-----+--+
#pragma once

#include "passes/placer/sizing.h"

namespace waferloom::placer {

/// How a kernel follows the one before it.
enum class Joint : unsigned char { Beside, Stacked, NewRow };

struct Slot {
  int kernel = 0;
  /// The first slot always starts a row.
  Joint joint = Joint::Beside;
  /// For the first of a stack: it is filled from the bottom.
  bool goesUp = false;
  /// For the first of a row: the bound on its height.
  int rowHeight = 1;
  /// The variants of one split, which the kernel takes instead of its thinnest shape if there is room.
  std::span<const Variant> pinned;
};

using Arrangement = std::vector<Slot>;

/// The slots of the row, or of the stack or single kernel, that starts at the first of `slots`.
std::span<const Slot> firstRowOf(std::span<const Slot> slots);
std::span<const Slot> firstColumnOf(std::span<const Slot> slots);

class Packer {
 public:
  Packer(const Problem& problem, const Sizing& sizing) : problem_(problem), sizing_(sizing) {}

  /// Fills `plan`, which has a spot for each kernel. Returns the area of the rows that lies beyond the edges.
  int64_t pack(const Arrangement& slots, FloorPlan& plan) const;
  /// The lowest bound under which a row is no wider than the area, or else the area's height.
  int leastHeightOf(std::span<const Slot> row) const;

 private:
  Shape shapeOf(const Slot& slot, Side side, int bound) const;
  int widthOf(std::span<const Slot> column, int rowHeight) const;
  /// Sets the shapes, and the positions as if the column's left edge were at `left` and its middle at 0.
  std::pair<int, int> packColumn(std::span<const Slot> column, int rowHeight, int left, FloorPlan& plan) const;

  const Problem& problem_;
  const Sizing& sizing_;
};

}  // namespace waferloom::placer
