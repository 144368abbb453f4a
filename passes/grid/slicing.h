// How a kernel is cut into slices so that its staged tiles fit. Those are the tiles that exist only for it: streamed
// weights, gathered inputs, and results on their way to a reduce or spill.
#pragma once

#include "ir/program/executable.h"

namespace waferloom {

struct StagedShape {
  Dims subscripts;
  /// Uncut, on the fullest PE.
  int64_t bytes = 0;
  /// Two if one slice moves while the next is worked on.
  int64_t slots = 1;
};

struct Slicing {
  /// Absent if the tiles stay whole.
  std::optional<Slice> slice;
  int64_t stagedBytes = 0;
  /// Tiles up to this size are not cut with the others, so that their movements pay their latency once.
  int64_t largestWholeBytes = 0;
};

/// The slices that bring the staged tiles within the budget in the fewest steps, or else nearest to it.
Slicing chooseSlicing(const Computation& work, const Layout& placement, const std::vector<StagedShape>& tiles,
                      int64_t budgetBytes);

/// Whether the loop over tiles of so many bytes is long enough for collectives and spills to overlap with its kernel.
inline bool makesALongLoop(int64_t stagedBytes, int64_t budgetBytes) { return stagedBytes > 4 * budgetBytes; }

}  // namespace waferloom
