#pragma once

#include <filesystem>
#include <functional>
#include <optional>

#include "ir/program/executable.h"
#include "passes/options.h"

namespace mlir {
class ModuleOp;
}

namespace waferloom {

/// Makes each pass, and each strategy's as `wl-compile` and `wl-compile-pipeline`, known to `waferloom-opt`. `options`
/// is asked when a pass runs.
void registerPasses(const std::function<CompileOptions()>& options);

/// Checks a graph module, and that the passes can lower every op in it, without placing anything.
void validateGraph(mlir::ModuleOp graph, const std::optional<std::filesystem::path>& dumpFolder);

/// Runs all passes on a copy of a graph module, for as many micro-batch sizes as it has to try. With `dumpFolder`,
/// writes the IR there after each pass, for the size that is chosen.
Executable compile(mlir::ModuleOp graph, const CompileOptions& options,
                   const std::optional<std::filesystem::path>& dumpFolder = std::nullopt);

}  // namespace waferloom
