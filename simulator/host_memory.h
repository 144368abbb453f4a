#pragma once

#include "ir/program/executable.h"

namespace waferloom {

/// Refuses a program whose tensors in external memory, with `tileBytes` more, exceed the host's `hostBytes`.
void requireHostMemory(const Program& program, const GridSize& blockSize, int64_t tileBytes, int64_t hostBytes);

}  // namespace waferloom
