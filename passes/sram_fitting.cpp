#include "passes/sram_fitting.h"

#include <spdlog/spdlog.h>

#include <cmath>

#include "ir/grid/export.h"
#include "passes/cost/estimate.h"
#include "passes/pass_list.h"
#include "support/text.h"

namespace waferloom {
namespace {

bool spillsActivations(const Executable& executable) {
  bool spills = false;
  walk(executable.programs.front().body, [&](const Instruction& instruction) {
    if (const auto* movement = std::get_if<Movement>(&instruction.action)) spills |= movement->background;
  });
  return spills;
}

/// If the plan overflows by a little, leaves more room for what wl-save-sram overlooked.
Attempt planMemory(mlir::ModuleOp placed, CompileOptions options) {
  constexpr int kMostPlans = 3;
  constexpr double kNoticeableShare = 0.05;
  const int64_t sramBytes = options.wafer.usableSramBytes();
  Attempt nearest;
  for (int plan = 0; plan < kMostPlans; ++plan) try {
      mlir::OwningOpRef<mlir::ModuleOp> planned = placed.clone();
      runPasses(*planned, kMemoryPasses, options);
      Attempt fitting = {.options = options, .executable = grid::exportExecutable(*planned), .cycles = 0};
      Estimate total;
      for (const Program& program : fitting.executable.programs) {
        const Estimate cost = estimate(program, options.wafer, {.wafers = options.wafers});
        total.append(cost);
        fitting.forwardCycles += cost.forwardCycles.value_or(0);
      }
      fitting.cycles = total.cycles;
      fitting.computeCycles = total.computeCycles;
      fitting.waitsForSpills =
          total.portCycles > kNoticeableShare * total.cycles && spillsActivations(fitting.executable);
      spdlog::debug("With a micro-batch of {}, pressure {} and spills priced at {}, a batch takes {} cycles",
                    options.microBatch.size, options.sramPressure, options.spillPrice,
                    withCommas(std::llround(fitting.cycles)));
      return fitting;
    } catch (const SramOverflow& overflow) {
      spdlog::debug("With a micro-batch of {}, {}", options.microBatch.size, overflow.what());
      const int64_t neededBytes = overflow.neededBytesPerPe();
      if (nearest.overflow && neededBytes >= nearest.overflow->neededBytesPerPe()) break;
      nearest = {.options = options, .overflow = overflow};
      if (neededBytes > sramBytes * 3 / 2) break;
      options.sramHeadroomBytes += neededBytes - sramBytes + sramBytes / 32;
    }
  return nearest;
}

mlir::OwningOpRef<mlir::ModuleOp> place(mlir::ModuleOp graph, const CompileOptions& options) {
  mlir::OwningOpRef<mlir::ModuleOp> placed = graph.clone();
  runPasses(*placed, kPlacingPasses, options);
  return placed;
}

}  // namespace

bool isBetter(const Attempt& attempt, const Attempt& other) {
  const auto merit = [](const Attempt& each) {
    return std::pair(each.cycles, each.overflow ? each.overflow->neededBytesPerPe() : 0);
  };
  return merit(attempt) < merit(other);
}

Attempt fitToSram(mlir::ModuleOp graph, CompileOptions options) {
  // Other layouts and thinner slices save a part of the memory, never most of it.
  constexpr int64_t kHopelessExcess = 16;
  std::optional<Attempt> best;
  for (; options.sramPressure <= CompileOptions::kHighestSramPressure; ++options.sramPressure) {
    Attempt attempt = planMemory(*place(graph, options), options);
    if (!best || isBetter(attempt, *best)) best = std::move(attempt);
    if (!best->overflow || best->overflow->neededBytesPerPe() > kHopelessExcess * options.wafer.usableSramBytes())
      break;
  }
  return std::move(best).value();
}

void refineSpills(Attempt& best, mlir::ModuleOp graph) {
  constexpr int kMostSteps = 3;
  if (!best.waitsForSpills) return;
  const auto improves = [&](mlir::ModuleOp placed, const CompileOptions& options) {
    Attempt attempt = planMemory(placed, options);
    const bool gains = isBetter(attempt, best);
    if (gains) best = std::move(attempt);
    return gains && best.waitsForSpills;
  };
  const mlir::OwningOpRef<mlir::ModuleOp> placed = place(graph, best.options);
  const double firstPrice = best.options.spillPrice;
  for (const double factor : {2.0, 0.5}) {
    if (best.options.spillPrice != firstPrice) break;
    CompileOptions options = best.options;
    for (int step = 0; step < kMostSteps; ++step)
      if (options.spillPrice *= factor; !improves(*placed, options)) break;
  }
  for (CompileOptions options = best.options;
       best.waitsForSpills && ++options.sramPressure <= CompileOptions::kHighestSramPressure;)
    if (options.sramHeadroomBytes = 0; !improves(*place(graph, options), options)) break;
}

}  // namespace waferloom
