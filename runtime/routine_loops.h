#pragma once

#include <string>

#include "ir/program/executable.h"

namespace llvm {
class Function;
}

namespace waferloom {

/// Adds to the module of `point` a `RoutineFunction` called `name`, which runs `point` over a `RoutineCall`.
void emitRoutineLoops(const Routine& routine, llvm::Function& point, const std::string& name);

}  // namespace waferloom
