// What one kernel or movement costs in simulated cycles. docs/cost-model.md gives the formulas and their limits.
#pragma once

#include "ir/program/executable.h"
#include "ir/program/wafer.h"

namespace waferloom {

/// The time of the PE with the most work.
double kernelCycles(const Wafer& wafer, const Computation& work, const Layout& placement);

/// Streams, spills and collectives alike; the layouts of the two ends say which it is.
double movementCycles(const Wafer& wafer, const BufferType& source, const BufferType& destination);

}  // namespace waferloom
