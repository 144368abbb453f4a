#pragma once

#include "tools/bench/workload.h"

namespace waferloom::bench {

/// From MLIR text with one `pe.program`, and perhaps a graph function that says what it must compute: the function's
/// arguments and results name the program's buffers. `fileName` is for messages.
Workload readUserProgram(std::string_view text, const std::string& fileName, const Wafer& wafer);

}  // namespace waferloom::bench
