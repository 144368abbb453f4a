#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "simulator/routine_call.h"

namespace waferloom {

/// Compiles fused kernels for this host through LLVM, several at a time. The code lives as long as the process, and an
/// equal routine is compiled only once. With `cacheFolder`, that holds for later processes on the same kind of CPU too.
std::vector<RoutineFunction> compileRoutines(const std::vector<Routine>& routines,
                                             const std::optional<std::filesystem::path>& cacheFolder = {});

}  // namespace waferloom
