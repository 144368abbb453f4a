#pragma once

#include <mlir/IR/BuiltinOps.h>

#include <functional>

#include "ir/program/executable.h"
#include "passes/options.h"

namespace waferloom {

/// Places entry points that read the batch, as the graph passes leave them, at the micro-batch size that the options
/// ask for or that is fastest. `onChosen` is given the options of the attempt that won, or that came nearest.
///
/// If nothing fits it throws `SramOverflow`, which names a setting that it has found to fit.
Executable searchMicroBatches(mlir::ModuleOp graph, const CompileOptions& options,
                              const std::function<void(const CompileOptions&)>& onChosen);

}  // namespace waferloom
