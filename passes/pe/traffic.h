// Which links a movement's wavelets cross, worked out from its two layouts. Lowering it would tell exactly, but takes
// minutes for a whole wafer.
//
// Rows and columns are taken apart. That is exact unless the row of an element decides its column, as in a transpose:
// then the traffic of each line is right in sum, but spread evenly over the lines.
#pragma once

#include "passes/pe/reduce.h"

namespace waferloom::pe {

/// A figure for each position along an axis, from `kPortRow` on.
using Profile = std::vector<double>;

/// Of every wavelet in the tensor, `along[i] * across[j]` leave router `i` of line `j` in `direction`.
struct Flow {
  Direction direction = East;
  /// Whether these are partial results on their way to be combined.
  bool reduces = false;
  Profile along;
  Profile across;
};

/// Over all its slices and parts. `area` reaches from the wafer's corner past both its ends.
std::vector<Flow> flowsOf(const waferloom::Program& program, const Movement& movement, const GridSize& area,
                          const Wafer& wafer, std::optional<ReduceAlgorithm> algorithm);

}  // namespace waferloom::pe
