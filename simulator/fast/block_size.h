#pragma once

#include "ir/program/executable.h"

namespace waferloom {

/// Blocks as wide as the program's rectangle, and as many along y as its largest product can keep efficiently busy.
/// It depends on the program alone, never on threads or host, because bits may differ between block sizes.
GridSize defaultBlockSize(const Program& program);

}  // namespace waferloom
