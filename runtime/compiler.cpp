#include "runtime/compiler.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/SHA256.h>
#include <mlir/IR/BuiltinOps.h>
#include <spdlog/spdlog.h>
#include <spdlog/stopwatch.h>

#include <nlohmann/json.hpp>

#include "ir/pe/text.h"
#include "ir/program/executable_file.h"
#include "passes/pe/lowering.h"
#include "runtime/compiler_digest.h"
#include "runtime/host_cost.h"
#include "runtime/report.h"
#include "support/files.h"
#include "support/text.h"

namespace waferloom {
namespace {

std::filesystem::path executablePath(const CompileJob& job) { return job.compileDir / (job.name + ".wlx"); }

std::string digestOf(mlir::ModuleOp graph, const CompileOptions& options) {
  std::string source = fmt::format("{} {} {}\n{}", compilerDigest(), options.grid ? toString(*options.grid) : "any",
                                   options.sramPressure, describeValues(options.wafer));
  llvm::raw_string_ostream stream(source);
  graph.print(stream, mlir::OpPrintingFlags().enableDebugInfo().assumeVerified());
  return llvm::toHex(llvm::SHA256::hash(llvm::arrayRefFromStringRef(source)), /*LowerCase=*/true);
}

std::optional<Executable> findSaved(const std::string& digest, const CompileJob& job) {
  if (std::error_code ignored; job.dumpIr || !exists(executablePath(job), ignored)) return std::nullopt;
  try {
    if (Executable saved = loadExecutable(executablePath(job)); saved.sourceDigest == digest) return saved;
    spdlog::info("{} is for another graph, wafer or options, and is replaced", executablePath(job).string());
  } catch (const Error&) {
    spdlog::warn("{} cannot be read, and is replaced", executablePath(job).string());
  }
  return std::nullopt;
}

Executable compileAndSave(mlir::ModuleOp graph, const std::string& digest, const CompileJob& job) {
  const Wafer& wafer = job.options.wafer;
  // If this fails, an earlier compile's executable would contradict the new report.
  std::error_code ignored;
  remove(executablePath(job), ignored);
  Executable executable = compile(graph, job.options, job.dumpFolder());
  if (const double bytes = externalBytes(executable); bytes > wafer.externalCapacityBytes)
    fail(Status::DoesNotFit,
         "the model does not fit: its weights, gradients and optimizer state need {} of external memory, and {} has {}",
         formatBytes(bytes), wafer.name, formatBytes(wafer.externalCapacityBytes));
  executable.sourceDigest = digest;
  saveExecutable(executable, executablePath(job));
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

Executable compileOrReuse(mlir::ModuleOp graph, const CompileJob& job) {
  const std::string digest = digestOf(graph, job.options);
  std::optional<Executable> saved = findSaved(digest, job);
  return saved ? std::move(*saved) : compileAndSave(graph, digest, job);
}

Compiled compileAndReport(mlir::ModuleOp graph, const CompileJob& job) {
  const spdlog::stopwatch clock;
  const std::filesystem::path reportPath = job.modelDir / "report" / (job.name + ".json");
  const auto save = [&](const nlohmann::ordered_json& report) {
    writeFile(reportPath, report.dump(1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n");
  };
  const std::string digest = digestOf(graph, job.options);
  std::optional<Executable> saved = findSaved(digest, job);
  const bool reuses = saved.has_value();
  spdlog::info(reuses ? fmt::format("Reusing the {} executable in {}", job.name, executablePath(job).string())
                      : fmt::format("Compiling the {} graph", job.name));
  Executable executable;
  try {
    executable = reuses ? std::move(*saved) : compileAndSave(graph, digest, job);
  } catch (const Error& error) {
    if (error.status() == Status::DoesNotFit) save(makeMisfitReport(error, job.options.wafer, job.step));
    throw;
  }
  const nlohmann::ordered_json report = makeReport(executable, job.options.wafer, job.step);
  save(report);

  spdlog::info("  {:<10} in {} of host time; report in {}", reuses ? "Loaded" : "Compiled",
               formatSeconds(clock.elapsed().count()), reportPath.string());
  for (const std::string& line : summarize(report)) spdlog::info("  {}", line);
  if (const auto folder = job.dumpFolder()) {
    if (job.engine.kind == EngineKind::Cycle) dumpPe(executable, job, *folder);
    spdlog::info("  The IR after each pass is in {}", folder->string());
  }
  return {std::move(executable), report["estimate"]["step_seconds"], report["estimate"]["multiply_adds"]};
}

}  // namespace waferloom
