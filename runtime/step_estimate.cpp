#include "runtime/step_estimate.h"

#include <algorithm>

namespace waferloom {
namespace {

/// Each node of the tree passes weights down to all its children at once, and adds up their gradients on the way back,
/// so the tree carries one wafer's traffic at one wafer's rate. What it adds is a whole tensor's time for each level:
/// at the start for the first weight, and at the end for the last gradient.
double treeSecondsOf(const Program& program, const Wafer& wafer, int64_t wafers) {
  int levels = 0;
  for (double reach = 1; reach < static_cast<double>(wafers); reach *= static_cast<double>(wafer.treeFanOut)) ++levels;
  int64_t largestBytes = 0;
  walk(program.body, [&](const Instruction& instruction) {
    if (const auto* movement = std::get_if<Movement>(&instruction.action); movement != nullptr && movement->add)
      largestBytes = std::max(largestBytes, program.buffers[program.wholeOf(movement->destination)].type.tensorBytes());
  });
  return 2 * levels * static_cast<double>(largestBytes) / wafer.externalLinkBytesPerSecond;
}

}  // namespace

std::string_view StepEstimate::bound() const {
  const std::array<std::pair<double, std::string_view>, 4> causes = {{{computeSeconds, "compute"},
                                                                      {collectiveSeconds, "fabric"},
                                                                      {streamSeconds + treeSeconds, "weight_stream"},
                                                                      {fixedSeconds + offWaferSeconds, "fixed_cost"}}};
  return std::ranges::max(causes).second;
}

StepEstimate estimateStep(const Executable& executable, const Wafer& wafer, const StepShape& shape) {
  StepEstimate step = {.fixedSeconds = wafer.stepOverheadSeconds};
  for (const Program& program : executable.programs) {
    const Estimate& cost = step.programs.emplace_back(estimate(program, wafer, {.wafers = shape.wafers}));
    const double secondsPerCycle = static_cast<double>(program.footprint() ? shape.batches : 1) / wafer.clockHz;
    step.computeSeconds += cost.computeCycles * secondsPerCycle;
    step.collectiveSeconds += cost.collectiveCycles * secondsPerCycle;
    step.streamSeconds += cost.portCycles * secondsPerCycle;
    step.offWaferSeconds += cost.offWaferCycles * secondsPerCycle;
    step.treeSeconds += treeSecondsOf(program, wafer, shape.wafers);
  }
  if (step.programs.size() > 1) {
    step.overlappedSeconds =
        std::min(step.programs.front().forwardCycles.value_or(0), step.programs.back().offWaferCycles) / wafer.clockHz;
    step.offWaferSeconds -= step.overlappedSeconds;
  }
  const ModelWork& work = executable.work;
  step.idealSeconds = (work.halfMultiplyAdds / wafer.peakMultiplyAddsPerSecond(/*isHalf=*/true) +
                       work.wideMultiplyAdds / wafer.peakMultiplyAddsPerSecond(/*isHalf=*/false)) *
                      static_cast<double>(shape.batches) / static_cast<double>(shape.wafers);
  return step;
}

}  // namespace waferloom
