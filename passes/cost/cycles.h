// What one kernel or movement costs in simulated cycles. docs/cost-model.md gives the formulas and their limits.
#pragma once

#include "ir/program/executable.h"
#include "ir/program/wafer.h"
#include "passes/cost/reduce_cycles.h"

namespace waferloom {

/// The time of the PE with the most work.
double kernelCycles(const Wafer& wafer, const Computation& work, const Layout& placement);
/// No layout on that rectangle takes less: every PE has an equal share, and no instruction a set-up.
double leastKernelCycles(const Wafer& wafer, const Computation& work, const Layout& placement);

/// A movement's parts, as passes/pe/ lowers it.
struct MovementCost {
  /// Combining partial results into the first PE that holds each element.
  double reduceCycles = 0;
  /// Bringing the elements to those who want them, but for the hops of the last one, which follow.
  double exchangeCycles = 0;
  double flightCycles = 0;

  double total() const { return reduceCycles + exchangeCycles + flightCycles; }
};

/// Streams, spills and collectives alike; the layouts of the two ends say which it is. By default each reduce takes
/// the cheapest algorithm, and the link to external memory is shared among the ports of the movement's own columns.
MovementCost movementCost(const Wafer& wafer, const BufferType& source, const BufferType& destination,
                          std::optional<ReduceAlgorithm> algorithm = {}, double density = 1,
                          std::optional<int64_t> ports = {});

/// 16-bit floats go two to a wavelet; a flag takes a whole one.
double waveletsPerElement(const BufferType& type);
/// Those in the fullest PE's tile.
int64_t tileWavelets(const BufferType& type);

}  // namespace waferloom
