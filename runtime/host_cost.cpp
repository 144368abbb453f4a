#include "runtime/host_cost.h"

#include "support/error.h"
#include "support/text.h"

namespace waferloom {
namespace {

// Taken from GPTs on 16x16 to 64x64 PEs, on the machine of docs/measurements.md. They serve only to warn; no simulated
// figure depends on them.
constexpr double kBytesPerPeInstruction = 600;
constexpr double kSecondsToLowerPeInstruction = 3e-6;
constexpr double kSecondsToStartPeInstruction = 0.7e-6;
constexpr double kSecondsPerPeCycleOfMovement = 24e-9;

/// The instructions that run, with loops unrolled, summed over the PEs.
double peInstructionCount(const Program& program) {
  int64_t instructions = 0;
  walk(program.body, [&](const Instruction& instruction) {
    const auto* loop = std::get_if<Loop>(&instruction.action);
    instructions += loop != nullptr ? (loop->count - 1) * std::ssize(loop->body) : 1;
  });
  return static_cast<double>(instructions) * static_cast<double>(program.footprint().value_or(Rectangle()).peCount());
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
    const auto cycles = estimate.instructionCycles.find(instruction.origin.index);
    if (std::holds_alternative<Movement>(instruction.action) && cycles != estimate.instructionCycles.end())
      movementCycles += cycles->second;
  });
  const auto pes = static_cast<double>(program.footprint().value_or(Rectangle()).peCount());
  const double instructions = peInstructionCount(program);
  return {instructions * kSecondsToLowerPeInstruction,
          instructions * kSecondsToStartPeInstruction + movementCycles * pes * kSecondsPerPeCycleOfMovement};
}

}  // namespace waferloom
