#include "passes/cost/stage_costs.h"

#include <algorithm>

#include "passes/cost/overlapped_rounds.h"

namespace waferloom {
namespace {

bool computesOnWafer(const PhaseBody& body) {
  bool computes = false;
  walk(body.instructions, [&](const Instruction& instruction) {
    if (const auto* kernel = std::get_if<Kernel>(&instruction.action)) computes |= kernel->placement.has_value();
  });
  return computes;
}

}  // namespace

const Instruction* pipelineOf(const Program& program) {
  for (const Instruction& instruction : program.body)
    if (const auto* repeat = std::get_if<Repeat>(&instruction.action);
        repeat != nullptr && longestLag(phasesOf(*repeat)) > 0)
      return &instruction;
  return nullptr;
}

int64_t roundsOf(const Instruction& pipeline, int64_t wafers) {
  return ceilDiv(std::get<Repeat>(pipeline.action).count, wafers);
}

std::vector<StageCost> stageCostsOf(const Program& program, const Estimate& estimate, int64_t wafers) {
  const Instruction* pipeline = pipelineOf(program);
  if (pipeline == nullptr) return {};
  std::vector<PhaseBody> phases = phasesOf(std::get<Repeat>(pipeline->action));
  std::ranges::stable_sort(phases, {}, &PhaseBody::phase);
  std::vector<StageCost> stages;
  const auto find = [&](const Rectangle& rectangle) {
    return std::ranges::find(stages, rectangle, &StageCost::rectangle);
  };
  const auto cyclesOf = [&](const PhaseBody& body) {
    return estimate.instructions.at(body.instructions.front().origin.index).ownCycles /
           static_cast<double>(roundsOf(*pipeline, wafers));
  };

  const auto transfers = std::ranges::stable_partition(phases, computesOnWafer);
  for (const PhaseBody& body : std::span(phases.begin(), transfers.begin())) {
    const Rectangle rectangle = rectanglesOf(program, body).front();
    StageCost& stage = find(rectangle) != stages.end() ? *find(rectangle) : stages.emplace_back(rectangle);
    stage.phases.push_back(body);
    stage.computeCycles += cyclesOf(body);
  }
  for (const PhaseBody& body : transfers)
    for (const Rectangle& end : rectanglesOf(program, body))
      if (const auto stage = find(end); stage != stages.end()) stage->transferCycles += cyclesOf(body);
  for (const Buffer& buffer : program.buffers)
    if (const auto stage = buffer.hasTiles() ? find(buffer.type.layout->rectangle) : stages.end();
        stage != stages.end()) {
      stage->peakSramBytes = std::max(stage->peakSramBytes, buffer.address.value() + buffer.type.bytesPerPe());
      stage->inFlight = std::max(stage->inFlight, buffer.type.copies);
    }
  return stages;
}

}  // namespace waferloom
