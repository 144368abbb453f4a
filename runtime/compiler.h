#pragma once

#include <filesystem>
#include <string>

#include "passes/pipeline.h"
#include "simulator/engine_options.h"

namespace waferloom {

struct CompileJob {
  /// Such as "train" or "eval". It names the files that are written.
  std::string name;
  int64_t batchSize = 1;
  CompileOptions options;
  std::filesystem::path modelDir;
  bool dumpIr = false;
  /// The one that will run it. Only the cycle engine has a `pe` program to dump.
  EngineOptions engine;

  std::optional<std::filesystem::path> dumpFolder() const {
    return dumpIr ? std::optional(modelDir / "ir" / name) : std::nullopt;
  }
};

struct Compiled {
  std::filesystem::path executable;
  /// Simulated, by the cost model.
  double samplesPerSecond = 0;
};

/// Compiles a graph module and logs its placement. Under the model directory it writes `report/NAME.json` (also for a
/// model that does not fit), `compile/NAME.wlx` and, if asked, `ir/NAME/`.
Compiled compileToFiles(mlir::ModuleOp graph, const CompileJob& job);

}  // namespace waferloom
