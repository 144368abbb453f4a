#include "runtime/report/step_estimate.h"

#include <algorithm>
#include <map>

namespace waferloom {
namespace {

/// The tree copies weights on their way down at one wafer's rate, which delays nothing. Each wafer's gradients, summed
/// over its micro-batches, then go up it once. Nothing hides that, since clipping needs them all. Each level also holds
/// a whole tensor before it passes that on, once in each direction.
double treeSecondsOf(const Program& program, const Wafer& wafer, int64_t wafers) {
  int levels = 0;
  for (int64_t reach = 1; reach < wafers; reach *= wafer.treeFanOut) ++levels;
  std::map<std::string, double> gradientBytes;
  walk(program.body, [&](const Instruction& instruction) {
    const auto* movement = std::get_if<Movement>(&instruction.action);
    if (movement == nullptr || !movement->add) return;
    if (const Buffer& sum = program.buffers[program.wholeOf(movement->destination)]; sum.isPersistent())
      gradientBytes[sum.name] = static_cast<double>(sum.type.tensorBytes());
  });
  double allBytes = 0;
  double largestBytes = 0;
  for (const auto& [name, bytes] : gradientBytes) {
    allBytes += bytes;
    largestBytes = std::max(largestBytes, bytes);
  }
  return levels == 0 ? 0 : (allBytes + 2 * levels * largestBytes) / wafer.externalLinkBytesPerSecond;
}

}  // namespace

std::string_view StepEstimate::bound() const {
  const std::array<std::pair<double, std::string_view>, 5> causes = {{{computeSeconds, "compute"},
                                                                      {collectiveSeconds, "fabric"},
                                                                      {streamSeconds + treeSeconds, "weight_stream"},
                                                                      {fixedSeconds + offWaferSeconds, "fixed_cost"},
                                                                      {idleSeconds, "idle_stages"}}};
  return std::ranges::max(causes).second;
}

StepEstimate estimateStep(const Executable& executable, const Wafer& wafer, const StepShape& shape) {
  StepEstimate step = {.fixedSeconds = executable.strategy == Strategy::Pipeline ? wafer.pipelineStepOverheadSeconds
                                                                                 : wafer.stepOverheadSeconds};
  for (const Program& program : executable.programs) {
    const Estimate& cost = step.programs.emplace_back(estimate(program, wafer, {.wafers = shape.wafers}));
    const double secondsPerCycle = static_cast<double>(program.footprint() ? shape.batches : 1) / wafer.clockHz;
    step.secondsPerCycle.push_back(secondsPerCycle);
    step.computeSeconds += cost.computeCycles * secondsPerCycle;
    step.collectiveSeconds += cost.collectiveCycles * secondsPerCycle;
    step.streamSeconds += cost.portCycles * secondsPerCycle;
    step.offWaferSeconds += cost.offWaferCycles * secondsPerCycle;
    step.idleSeconds += cost.idleCycles * secondsPerCycle;
    step.treeSeconds += treeSecondsOf(program, wafer, shape.wafers);
  }
  if (step.programs.size() > 1) {
    step.overlappedSeconds =
        std::min(step.programs.front().forwardCycles.value_or(0), step.programs.back().offWaferCycles) / wafer.clockHz;
    step.offWaferSeconds = std::max(0.0, step.offWaferSeconds - step.overlappedSeconds);
    if (step.overlappedSeconds > 0)
      step.secondsPerCycle.back() =
          std::max(0.0, step.secondsPerCycle.back() - step.overlappedSeconds / step.programs.back().cycles);
  }
  const ModelWork& work = executable.work;
  step.idealSeconds = (work.halfMultiplyAdds / wafer.peakMultiplyAddsPerSecond(/*isHalf=*/true) +
                       work.wideMultiplyAdds / wafer.peakMultiplyAddsPerSecond(/*isHalf=*/false)) *
                      static_cast<double>(shape.batches) / static_cast<double>(shape.wafers);
  return step;
}

}  // namespace waferloom
