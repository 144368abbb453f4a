// An executable's instructions in one list. A report names each by its position there.
#pragma once

#include <span>

#include "passes/cost/estimate.h"

namespace waferloom {

struct Listed {
  const Instruction* instruction = nullptr;
  /// An index into `Listing::programs`.
  size_t program = 0;
  /// How often it runs for one batch, on all wafers together, and the loop over slices that it is in.
  int64_t rounds = 1;
  const Loop* loop = nullptr;
  /// The position that its time is charged to: for a wait, that of the movement which it awaits. Else its own.
  int64_t owner = 0;

  InstructionCost cost;
  /// Its own time spent, and that of its waits.
  SpentCycles charged;
  /// With all the rounds of each instruction gathered into one, and the programs one after another.
  double startCycle = 0;

  const Kernel* kernel() const { return std::get_if<Kernel>(&instruction->action); }
  const Movement* movement() const { return std::get_if<Movement>(&instruction->action); }
};

struct Listing {
  /// `estimates` has one for each program, or none for a plan that cannot run. The programs must outlive this.
  explicit Listing(std::span<const Program> programs, std::span<const Estimate> estimates = {});

  std::span<const Program> programs;
  /// In the order of `walk`. The first program is the one that reads the batch.
  std::vector<Listed> instructions;
  bool isTimed = false;

  const Program& placed() const { return programs.front(); }
};

}  // namespace waferloom
