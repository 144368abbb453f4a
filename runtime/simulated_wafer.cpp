#include "runtime/simulated_wafer.h"

#include <omp.h>
#include <oneapi/tbb/task_arena.h>
#include <spdlog/spdlog.h>

#include "passes/pe/lowering.h"
#include "runtime/host_cost.h"
#include "runtime/report/counted_cycles.h"
#include "runtime/report/report_file.h"
#include "runtime/routine_compiler.h"
#include "support/error.h"
#include "support/text.h"

namespace waferloom {

SimulatedWafer::SimulatedWafer(const EngineOptions& options, Wafer wafer)
    : options_(options), wafer_(std::move(wafer)) {
  if (options.kind != EngineKind::Cycle) return;
  CycleEngine::requireSteppable(wafer_);
  pe::requireEnoughColors(wafer_);
}

std::vector<RoutineFunction> SimulatedWafer::compileForHost(const Program& program) const {
  tbb::task_arena compilers(
      std::min(options_.threads.value_or(std::numeric_limits<int>::max()), tbb::info::default_concurrency()));
  const std::vector<Routine> routines =
      options_.kind == EngineKind::Fast ? FastEngine::routinesFor(program, options_) : program.routines;
  return compilers.execute([&] { return compileRoutines(routines, hostCodeFolder_); });
}

void SimulatedWafer::shareWith(Peers& peers, int64_t wafers) {
  peers_ = &peers;
  wafers_ = wafers;
}

void SimulatedWafer::load(Executable executable, const std::optional<std::filesystem::path>& report) {
  for (Program& program : executable.programs) {
    std::optional<ProgramShare> share = peers_ != nullptr ? shareOf(program, wafers_, peers_->share()) : std::nullopt;
    auto entry = std::make_unique<Entry>();
    if (peers_ != nullptr && peers_->share().count > 1) entry->inputs = inputsOf(program);
    entry->own.program = std::move(share ? share->own : program);
    entry->own.report = report;
    prepare(entry->own);
    if (share) {
      entry->totals = std::move(share->totals);
      prepare(entry->closing.emplace(std::move(share->closing)));
    }
    std::unique_ptr<Entry>& place = programs_[entry->own.program.name];
    place = std::move(entry);
  }
}

void SimulatedWafer::prepare(Loaded& loaded) {
  if (options_.kind == EngineKind::Cycle) requireRoomToLower(loaded.program, options_);
  loaded.routines = compileForHost(loaded.program);
  if (options_.kind == EngineKind::Fast)
    loaded.fast = std::make_unique<FastEngine>(loaded.program, loaded.routines, memory_, options_);
  loaded.generation = memory_.generation();
}

void SimulatedWafer::announce(const std::map<std::string, int64_t>& runs) {
  if (options_.kind != EngineKind::Cycle) return;
  double cycles = 0;
  double seconds = 0;
  for (const auto& [name, count] : runs) {
    const Program& program = find(name).own.program;
    const Estimate cost = estimate(program, wafer_);
    const HostSeconds host = expectedHostSeconds(program, cost);
    cycles += static_cast<double>(count) * cost.cycles;
    seconds += host.toLower + static_cast<double>(count) * host.toRun;
  }
  spdlog::info("The cycle engine has about {} cycles to simulate, and expects to take roughly {} of host time",
               withCommas(std::llround(cycles)), formatRoughly(seconds));
  progress_ = CycleProgress(cycles);
}

void SimulatedWafer::run(const std::string& program) {
  Entry& entry = find(program);
  if (entry.closing || !entry.inputs.batch.empty()) {
    peers_->adoptBatch(bytesOf(entry.inputs.batch));
    peers_->adoptState(bytesOf(entry.inputs.state));
  }
  entry.closing ? runShared(entry) : run(entry.own);
}

std::vector<Bytes> SimulatedWafer::bytesOf(const std::map<std::string, int64_t>& tensors) {
  std::vector<Bytes> all;
  all.reserve(tensors.size());
  for (const auto& [name, bytes] : tensors) all.push_back(memory_.tensor(name, bytes));
  return all;
}

void SimulatedWafer::runShared(Entry& entry) {
  std::vector<Contribution> contributions;
  for (const auto& [name, bytes, merge] : entry.totals) {
    const Bytes total = memory_.tensor(name, bytes);
    // A gradient may hold the sum of earlier batches, which must count once.
    if (merge == Merge::Join || (merge == Merge::Sum && peers_->share().index > 0))
      std::ranges::fill(total, std::byte());
    contributions.push_back({total, merge});
  }
  run(entry.own);
  peers_->merge(fmt::format("the totals of '{}'", entry.own.program.name), contributions);
  run(entry.closing.value());
}

void SimulatedWafer::run(Loaded& loaded) {
  // After any larger op of PyTorch's on the host, its idle threads would spin on the engine's cores for 200 ms.
  omp_pause_resource_all(omp_pause_soft);
  if (std::exchange(loaded.generation, memory_.generation()) != memory_.generation()) loaded.cycle.reset();
  loaded.fast ? loaded.fast->run() : runCycleByCycle(loaded);
}

void SimulatedWafer::runCycleByCycle(Loaded& loaded) {
  if (!loaded.lowered) loaded.lowered = pe::lower(loaded.program, wafer_);
  if (!loaded.cycle)
    loaded.cycle = std::make_unique<CycleEngine>(*loaded.lowered, wafer_, loaded.routines, memory_, options_);
  progress_.startRun();
  const CycleCounters counters = loaded.cycle->run([&](int64_t cycle) { progress_.reach(cycle); });
  const int64_t cycles = counters.cycles;
  progress_.endRun(cycles);
  if (std::exchange(loaded.countedCycles, cycles)) return;
  if (loaded.report)
    amendReport(*loaded.report,
                [&](nlohmann::ordered_json& report) { addCountedCycles(report, loaded.program, counters); });
  if (!loaded.program.footprint() || &loaded != &find(loaded.program.name).own) return;
  const double estimated = estimate(loaded.program, wafer_).cycles;
  spdlog::info("'{}' took {} simulated cycles; the cost model estimated {} ({:+.1f}%)", loaded.program.name,
               withCommas(cycles), withCommas(std::llround(estimated)),
               100 * (estimated / static_cast<double>(cycles) - 1));
}

SimulatedWafer::Entry& SimulatedWafer::find(const std::string& program) const {
  const auto loaded = programs_.find(program);
  if (loaded == programs_.end()) fail(Status::InvalidInput, "no program named '{}' is loaded", program);
  return *loaded->second;
}

}  // namespace waferloom
