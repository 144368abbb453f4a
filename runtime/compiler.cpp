#include "runtime/compiler.h"

#include <mlir/IR/BuiltinOps.h>
#include <spdlog/spdlog.h>
#include <spdlog/stopwatch.h>

#include <atomic>

#include "ir/pe/text.h"
#include "passes/pe/lowering.h"
#include "runtime/compile_cache.h"
#include "runtime/host_cost.h"
#include "runtime/pe_census.h"
#include "runtime/report/memory.h"
#include "runtime/report/views/summary.h"
#include "runtime/strategy_choice.h"
#include "support/files.h"
#include "support/text.h"

namespace waferloom {
namespace {

std::atomic<int64_t> compiles = 0;

CacheEntry entryFor(mlir::ModuleOp graph, const CompileJob& job) {
  // Which strategy is faster depends on how many batches share a step's fixed cost.
  return {job.compileDir, job.name, graph, job.options, job.options.strategy ? 0 : job.step.batches};
}

Executable compileAndSave(mlir::ModuleOp graph, const CacheEntry& entry, const CompileJob& job) {
  const Wafer& wafer = job.options.wafer;
  entry.forgetLatest();
  Executable executable = compileAfresh(graph, job);
  if (const double bytes = externalBytes(executable.programs); bytes > wafer.externalCapacityBytes)
    fail(Status::DoesNotFit,
         "the model does not fit: its weights, gradients and optimizer state need {} of external memory, and {} has "
         "{}. It "
         "fits on a wafer like {} but with `external_capacity_bytes: {:.0f}`",
         formatBytes(bytes), wafer.name, formatBytes(wafer.externalCapacityBytes), wafer.name, bytes);
  entry.save(executable);
  return executable;
}

void dumpPe(const Executable& executable, const CompileJob& job, const std::filesystem::path& folder) {
  std::string text;
  for (const Program& program : executable.programs) {
    requireRoomToLower(program, job.engine);
    text += pe::toText(pe::lower(program, job.options.wafer));
  }
  writeFile(folder / (executable.strategy == Strategy::Pipeline ? "13-wl-lower-to-pe.mlir" : "12-wl-lower-to-pe.mlir"),
            text);
}

void verifyRouting(const Executable& executable, const CompileJob& job) {
  const Wafer& wafer = job.options.wafer;
  for (const Program& program : executable.programs) {
    const spdlog::stopwatch clock;
    const PeCensus census = verifyAsPe(program, wafer, job.engine.threads);
    if (!program.footprint()) continue;
    spdlog::info("  Routed     '{}' on {} of {} colours, with {} input and {} output queues", program.name,
                 census.colors.size(), wafer.colors, census.inputQueues, census.outputQueues);
    spdlog::info("             {} routes and {} codes in {} distinct pieces, verified in {} of host time",
                 withCommas(census.routes), withCommas(census.codes), withCommas(census.pieces),
                 formatSeconds(clock.elapsed().count()));
  }
}

void publish(const Json& report, const CompileJob& job) {
  if (!job.writesReport) return;
  saveReport(report, job.reportPath());
  if (job.options.microBatch.mode == MicroBatching::Mode::Explore && !report["micro_batch_trials"].empty())
    for (const std::string& line : tabulateTrials(report)) spdlog::info("  {}", line);
}

}  // namespace

Executable compileAfresh(mlir::ModuleOp graph, const CompileJob& job) {
  ++compiles;
  return job.options.strategy ? compile(graph, job.options, job.dumpFolder()) : compileFasterStrategy(graph, job);
}

int64_t compileCount() { return compiles; }

Executable compileOrReuse(mlir::ModuleOp graph, const CompileJob& job) {
  const CacheEntry entry = entryFor(graph, job);
  std::optional<Executable> saved = job.dumpIr ? std::nullopt : entry.load();
  return saved ? std::move(*saved) : compileAndSave(graph, entry, job);
}

void reportFailure(const std::exception& error, const CompileJob& job) {
  // The failure is what the user has to hear of, not a second one.
  try {
    publish(
        makeFailureReport(error, job.options.wafer, job.step, job.options.strategy.value_or(Strategy::WeightStreaming)),
        job);
    spdlog::info("  The report is in {}, and index.html beside it", job.reportPath().string());
  } catch (const Error& unwritten) {
    spdlog::warn("{}", unwritten.what());
  }
}

Compiled compileAndReport(mlir::ModuleOp graph, const CompileJob& job) {
  const spdlog::stopwatch clock;
  const CacheEntry entry = entryFor(graph, job);
  std::optional<Executable> saved = job.dumpIr ? std::nullopt : entry.load();
  const bool reuses = saved.has_value();
  spdlog::info(reuses ? fmt::format("Reusing the {} executable in {}", job.name, entry.path().string())
                      : fmt::format("Compiling the {} graph", job.name));
  Executable executable;
  try {
    executable = reuses ? std::move(*saved) : compileAndSave(graph, entry, job);
  } catch (const Error& error) {
    reportFailure(error, job);
    throw;
  }
  const double compileSeconds = clock.elapsed().count();
  const Json report = makeReport(executable, job.options.wafer, job.step);
  publish(report, job);

  spdlog::info("  {:<10} in {} of host time, and {} more for the report in {} and index.html",
               reuses ? "Loaded" : "Compiled", formatSeconds(compileSeconds),
               formatSeconds(clock.elapsed().count() - compileSeconds), job.reportPath().string());
  for (const std::string& line : summarize(report)) spdlog::info("  {}", line);
  if (job.verifiesPe) verifyRouting(executable, job);
  if (const auto folder = job.dumpFolder()) {
    if (job.engine.kind == EngineKind::Cycle) dumpPe(executable, job, *folder);
    spdlog::info("  The IR after each pass is in {}", folder->string());
  }
  const Json& time = report["estimate"];
  return {std::move(executable), time["step_seconds"], time["utilization"],
          time["seconds"]["fixed"].get<double>() - time["overlapped_optimizer_seconds"].get<double>()};
}

}  // namespace waferloom
