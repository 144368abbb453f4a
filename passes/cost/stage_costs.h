// The stages of a finished program, found from its phases, and what each takes.
#pragma once

#include "ir/program/phases.h"
#include "passes/cost/estimate.h"

namespace waferloom {

struct StageCost {
  Rectangle rectangle;
  /// The phases that run on it.
  std::vector<PhaseBody> phases;
  /// For one micro-batch: its kernels with their own collectives, and the transfers to and from it.
  double computeCycles = 0;
  double transferCycles = 0;
  /// With code.
  int64_t peakSramBytes = 0;
  /// The most copies that any of its buffers has.
  int64_t inFlight = 1;

  double roundCycles() const { return computeCycles + transferCycles; }
};

/// The repeat through whose phases the micro-batches flow. Null if the program has none.
const Instruction* pipelineOf(const Program& program);
/// Those of the busiest of so many wafers.
int64_t roundsOf(const Instruction& pipeline, int64_t wafers);

/// In the order of the forward pass. `estimate` is that of the program, on so many wafers.
std::vector<StageCost> stageCostsOf(const Program& program, const Estimate& estimate, int64_t wafers);

}  // namespace waferloom
