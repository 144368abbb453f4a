#include "runtime/compiler.h"

#include <mlir/IR/BuiltinOps.h>
#include <spdlog/spdlog.h>
#include <spdlog/stopwatch.h>

#include <nlohmann/json.hpp>

#include "ir/pe/text.h"
#include "ir/program/executable_file.h"
#include "passes/pe/lowering.h"
#include "runtime/host_cost.h"
#include "runtime/report.h"
#include "support/files.h"
#include "support/text.h"

namespace waferloom {
namespace {

Executable compileWithinMemory(mlir::ModuleOp graph, const CompileJob& job) {
  const Wafer& wafer = job.options.wafer;
  Executable executable = compile(graph, job.options, job.dumpFolder());
  if (const double bytes = externalBytes(executable); bytes > wafer.externalCapacityBytes)
    fail(Status::DoesNotFit,
         "the model does not fit: its weights, gradients and optimizer state need {} of external memory, and {} has {}",
         formatBytes(bytes), wafer.name, formatBytes(wafer.externalCapacityBytes));
  return executable;
}

void dumpPe(const Executable& executable, const CompileJob& job, const std::filesystem::path& folder) {
  std::string text;
  for (const Program& program : executable.programs) {
    requireRoomToLower(program, job.engine);
    text += pe::toText(pe::lower(program, job.options.wafer));
  }
  writeFile(folder / "08-wl-lower-to-pe.mlir", text);
}

}  // namespace

Compiled compileToFiles(mlir::ModuleOp graph, const CompileJob& job) {
  spdlog::info("Compiling the {} graph", job.name);
  const spdlog::stopwatch clock;
  const std::filesystem::path reportPath = job.modelDir / "report" / (job.name + ".json");
  const std::filesystem::path executablePath = job.modelDir / "compile" / (job.name + ".wlx");
  const auto save = [&](const nlohmann::ordered_json& report) {
    writeFile(reportPath, report.dump(1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n");
  };
  Executable executable;
  try {
    executable = compileWithinMemory(graph, job);
  } catch (const Error& error) {
    if (error.status() != Status::DoesNotFit) throw;
    // An earlier compile's executable would contradict the new report.
    std::error_code ignored;
    remove(executablePath, ignored);
    save(makeMisfitReport(error, job.options.wafer, job.batchSize));
    throw;
  }
  saveExecutable(executable, executablePath);
  const nlohmann::ordered_json report = makeReport(executable, job.options.wafer, job.batchSize);
  save(report);

  spdlog::info("  Compiled   in {} of host time; report in {}", formatSeconds(clock.elapsed().count()),
               reportPath.string());
  for (const std::string& line : summarize(report)) spdlog::info("  {}", line);
  if (const auto folder = job.dumpFolder()) {
    if (job.engine.kind == EngineKind::Cycle) dumpPe(executable, job, *folder);
    spdlog::info("  The IR after each pass is in {}", folder->string());
  }
  return {executablePath, report["estimate"]["samples_per_second"]};
}

}  // namespace waferloom
