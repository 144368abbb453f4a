#pragma once

#include "runtime/compiler.h"

namespace waferloom {

/// Compiles under both strategies, and keeps the one whose step is faster, or the only one that works. If neither
/// does, it fails as weight streaming did.
Executable compileFasterStrategy(mlir::ModuleOp graph, const CompileJob& job);

}  // namespace waferloom
