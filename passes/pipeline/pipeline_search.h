#pragma once

#include "ir/program/executable.h"
#include "passes/pass_list.h"

namespace waferloom {

/// Places the entry point that reads the batch, as the graph passes leave it, as a pipeline. It takes the micro-batch
/// and the number of stages that the options ask for, or that are fastest. With `dumpFolder`, it then takes `whole`,
/// which is the graph with its other entry points, through the passes that led to the result.
Executable searchPipelines(mlir::ModuleOp graph, const CompileOptions& options, mlir::ModuleOp whole,
                           const DumpFolder& dumpFolder);

}  // namespace waferloom
