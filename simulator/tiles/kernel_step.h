#pragma once

#include <vector>

#include "simulator/routine_call.h"
#include "simulator/tiles/tile_store.h"
#include "support/parallel_for.h"

namespace waferloom {

/// Work off the wafer has no PEs, so it is divided among host tasks as if it had a column of them.
Layout hostSplit(const Shape& extents, const Dims& dims);

template <typename Task>
void forEachBlock(const Tiling& tiling, const Task& task) {
  if (tiling.blockCount() == 1) return task(BlockIndex{0, 0});
  parallelFor(tiling.blockCount(), [&](int64_t number) { task(tiling.block(number)); });
}

/// One kernel of a program, ready to run on the tiles of a store.
class KernelStep {
 public:
  KernelStep(const Program& program, const Instruction& kernel, const std::vector<RoutineFunction>& routines,
             TileStore& store);

  /// The kernel's iteration space, by block.
  const Tiling& tasks() const { return *tasks_; }
  int64_t pointCount(const BlockIndex& block, int64_t iteration) const;

  /// Every block.
  void run(int64_t iteration) const;
  /// One block of a kernel on the wafer.
  void run(const BlockIndex& block, int64_t iteration) const;

 private:
  const Program& program_;
  const Kernel& kernel_;
  const Origin& origin_;
  RoutineFunction routine_;
  TileStore& store_;
  Dims order_;
  size_t packedInput_ = 0;
  const Tiling* tasks_;
  /// For each output that starts from its identity, what each task holds of it; null for the others.
  std::vector<const Tiling*> combinedOutputs_;
};

}  // namespace waferloom
