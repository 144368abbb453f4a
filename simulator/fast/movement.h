#pragma once

#include "simulator/tiles/tile_store.h"

namespace waferloom {

/// Every kind of movement, carried out the same way: a destination block takes each element from the source block
/// that owns it, or combines it from all that hold a partial result. Those are visited in a fixed order.
class MovementStep {
 public:
  /// `tasks` divides the destination: into its blocks, or off the wafer into any pieces.
  /// With `mayShare`, a block that already holds all it needs does not copy.
  MovementStep(const Program& program, const Movement& movement, const Tiling& tasks, bool mayShare);

  const Tiling& tasks() const { return tasks_; }

  /// `clip` is the part of the tensor that moves, and `slice` its number.
  void deliver(TileStore& store, const BlockIndex& task, const Box& clip, int64_t slice) const;
  /// Marks what is on its way, so that reading it too early, or still needing what it replaces, shows in the numbers.
  void poisonDestination(TileStore& store, const BlockIndex& task, const Box& clip, int64_t slice) const;

 private:
  std::optional<BlockIndex> blockThatHoldsAll(const Tiling& source, const BlockIndex& task, const Box& clip) const;
  View destinationOf(TileStore& store, const BlockIndex& task, int64_t slice) const;
  Interval contributingBands(const Tiling& source, int axis, const BlockIndex& task) const;

  const Movement& movement_;
  const Tiling& tasks_;
  ElementType element_;
  bool isOnOneRectangle_;
  bool leavesTheWafer_;
  bool mayShare_;
};

}  // namespace waferloom
