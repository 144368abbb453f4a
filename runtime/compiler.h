#pragma once

#include <filesystem>
#include <string>

#include "passes/compile.h"
#include "runtime/report/report.h"
#include "runtime/report/report_file.h"
#include "simulator/engine_options.h"

namespace waferloom {

struct CompileJob {
  /// Such as "train" or "eval". It names the files that are written.
  std::string name;
  StepShape step;
  CompileOptions options;
  std::filesystem::path modelDir;
  /// Where executables are kept.
  std::filesystem::path compileDir;
  bool dumpIr = false;
  /// Lowers the executable on to each PE's code and routes, and verifies those.
  bool verifiesPe = false;
  /// Off for all processes of a run but the first.
  bool writesReport = true;
  /// The one that will run it. Only the cycle engine has a `pe` program to dump.
  EngineOptions engine;

  std::filesystem::path reportPath() const { return reportPathOf(modelDir, name); }
  std::optional<std::filesystem::path> reportToAmend() const {
    return writesReport ? std::optional(reportPath()) : std::nullopt;
  }
  std::optional<std::filesystem::path> dumpFolder() const {
    return dumpIr ? std::optional(modelDir / "ir" / name) : std::nullopt;
  }
};

struct Compiled {
  Executable executable;
  /// Simulated, by the cost model.
  double stepSeconds = 0;
  double utilization = 0;
  /// What a step takes beyond its programs: the fixed cost, less the part of the optimizer that is hidden.
  double furtherSeconds = 0;
};

/// It neither looks for a saved executable nor saves one.
Executable compileAfresh(mlir::ModuleOp graph, const CompileJob& job);
/// How many graphs this process has compiled. Reusing a saved executable does not count.
int64_t compileCount();

/// The saved executable that came from this graph, wafer and options. Else compiles and saves it.
Executable compileOrReuse(mlir::ModuleOp graph, const CompileJob& job);

/// Likewise, and logs the placement. Under the model directory it writes `report/NAME.json` with its page (also if the
/// compile fails) and, if asked, `ir/NAME/`.
Compiled compileAndReport(mlir::ModuleOp graph, const CompileJob& job);
/// Writes the report of a step that has failed, so that no earlier one is taken for its own.
void reportFailure(const std::exception& error, const CompileJob& job);

}  // namespace waferloom
