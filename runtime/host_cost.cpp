#include "runtime/host_cost.h"

#include <numeric>

#include "support/error.h"
#include "support/overloaded.h"
#include "support/text.h"

namespace waferloom {
namespace {

// Taken from GPTs on 16x16 to 64x64 PEs, on the machine of docs/measurements.md. They serve only to warn; no simulated
// figure depends on them.
constexpr double kBytesPerPeInstruction = 600;
constexpr double kSecondsToLowerPeInstruction = 3e-6;
constexpr double kSecondsToStartPeInstruction = 0.7e-6;
constexpr double kSecondsPerPeCycleOfMovement = 24e-9;

double unrolledLength(const Sequence& sequence) {
  double length = 0;
  for (const Instruction& instruction : sequence)
    length += std::visit(
        Overloaded{[](const Loop& loop) { return static_cast<double>(loop.count) * unrolledLength(loop.body); },
                   [](const Repeat& repeat) { return static_cast<double>(repeat.count) * unrolledLength(repeat.body); },
                   [](const Parallel& parallel) {
                     return std::transform_reduce(parallel.regions.begin(), parallel.regions.end(), 0.0, std::plus(),
                                                  unrolledLength);
                   },
                   [](const auto&) { return 1.0; }},
        instruction.action);
  return length;
}

/// The instructions that run, with loops unrolled, summed over the PEs.
double peInstructionCount(const Program& program) {
  return unrolledLength(program.body) * static_cast<double>(program.footprint().value_or(Rectangle()).peCount());
}

}  // namespace

void requireRoomToLower(const Program& program, const EngineOptions& options) {
  const double bytes = peInstructionCount(program) * kBytesPerPeInstruction;
  if (const auto available = static_cast<double>(options.memoryBytes()); bytes > available / 2)
    fail(Status::Unsupported,
         "on the cycle engine, the code and routes of '{}' for {} PEs would take about {} of the host's {}; use a "
         "smaller --grid, or --engine fast",
         program.name, toString(program.footprint().value_or(Rectangle()).size), formatBytes(bytes),
         formatBytes(available));
}

HostSeconds expectedHostSeconds(const Program& program, const Estimate& estimate) {
  double movementCycles = 0;
  walk(program.body, [&](const Instruction& instruction) {
    const auto cost = estimate.instructions.find(instruction.origin.index);
    if (std::holds_alternative<Movement>(instruction.action) && cost != estimate.instructions.end())
      movementCycles += cost->second.ownCycles;
  });
  const auto pes = static_cast<double>(program.footprint().value_or(Rectangle()).peCount());
  const double instructions = peInstructionCount(program);
  return {instructions * kSecondsToLowerPeInstruction,
          instructions * kSecondsToStartPeInstruction + movementCycles * pes * kSecondsPerPeCycleOfMovement};
}

}  // namespace waferloom
