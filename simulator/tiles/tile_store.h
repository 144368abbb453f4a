#pragma once

#include <map>
#include <memory>
#include <tuple>
#include <vector>

#include "ir/program/tiling.h"
#include "simulator/external_memory.h"
#include "simulator/tiles/sram.h"

namespace waferloom {

/// Where each block's tile of each buffer lies in host memory.
///
/// With blocks of one PE, every PE has its SRAM and tiles lie at their planned addresses, so a bad plan gives wrong
/// numbers. With larger blocks, a tile gets host memory when it is written and keeps it until it is released.
///
/// Tasks may work on different blocks at once. Buffers off the wafer have the single block {0, 0}.
class TileStore {
 public:
  /// Refuses a program that, at this block size, needs more than `hostBytes`.
  TileStore(const Program& program, const GridSize& blockSize, ExternalMemory& external, int64_t hostBytes);

  bool isPerPe() const { return blockSize_ == GridSize{1, 1}; }
  const GridSize& blockSize() const { return blockSize_; }
  /// The part of a tensor or iteration space that an instruction covers. In a joined loop that is all of it.
  Box clip(const Shape& extents, const std::optional<Slice>& slice, int64_t iteration) const {
    return Box::sliced(extents, isPerPe() ? slice : std::nullopt, iteration);
  }

  /// Not for concurrent use. The result lives as long as the store.
  const Tiling& tilingFor(const Shape& shape, const Layout& layout, const GridSize& blockSize);
  const Tiling& tilingOf(BufferId buffer) const { return *tilings_[buffer]; }

  /// Where the parts stand, and which copies are meant. Not to be changed while tasks run.
  Rounds& rounds() { return rounds_; }
  /// A part of a buffer in SRAM has no tiles, so it is found in its whole. Any other buffer is its own place.
  struct Place {
    BufferId buffer;
    Offsets offsets;
  };
  Place placeOf(BufferId buffer) const;

  /// `slice` says which slice of a windowed buffer is meant.
  View read(BufferId buffer, const BlockIndex& block, int64_t slice) const;
  View write(BufferId buffer, const BlockIndex& block, int64_t slice);
  /// Like `write`, but keeps what has been written before.
  View amend(BufferId buffer, const BlockIndex& block);

  /// With blocks of one PE.
  const Sram& sram() const { return *sram_; }

  /// Lets a block's tile of `destination` be the memory of `source`'s, which holds all of it.
  void share(BufferId source, const BlockIndex& sourceBlock, BufferId destination, const BlockIndex& block);
  void release(BufferId buffer);

 private:
  struct Tile {
    View view;
    std::shared_ptr<std::byte> storage;
    /// What it had before, which a kernel that works in place is still reading.
    std::shared_ptr<std::byte> replaced;
    bool isWritten = false;
  };

  /// At most, beside external memory.
  int64_t tileBytes() const;
  bool hasPlannedAddress(BufferId buffer) const { return isPerPe() && program_.buffers[buffer].hasTiles(); }
  View plannedView(BufferId id, const BlockIndex& pe, int64_t slice) const;
  /// In the copy of the round in hand.
  int64_t tileNumberOf(BufferId buffer, const BlockIndex& block) const {
    return program_.buffers[buffer].copyIn(rounds_) * tilingOf(buffer).blockCount() + tilingOf(buffer).numberOf(block);
  }
  Tile& tileOf(BufferId buffer, const BlockIndex& block) { return tiles_[buffer][tileNumberOf(buffer, block)]; }

  const Program& program_;
  GridSize blockSize_;
  std::map<std::tuple<Shape, Layout, GridSize>, Tiling> tilingCache_;
  std::vector<const Tiling*> tilings_;
  std::vector<std::vector<Tile>> tiles_;

  std::vector<int64_t> slotBytes_;
  std::optional<Sram> sram_;
  Rounds rounds_;
};

}  // namespace waferloom
