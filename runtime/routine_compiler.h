#pragma once

#include <vector>

#include "simulator/routine_call.h"

namespace waferloom {

/// Compiles fused kernels for this host through LLVM, several at a time. The code lives as long as the process, and an
/// equal routine is compiled only once.
std::vector<RoutineFunction> compileRoutines(const std::vector<Routine>& routines);

}  // namespace waferloom
