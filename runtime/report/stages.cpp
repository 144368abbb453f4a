#include "runtime/report/stages.h"

#include "passes/cost/stage_costs.h"
#include "runtime/report/instructions.h"

namespace waferloom {
namespace {

/// The modules of its first and last layer, or failing that of any kernel.
std::pair<std::string, std::string> endModulesOf(const StageCost& stage) {
  std::array<std::vector<std::string>, 2> byKind;
  walk(stage.phases.front().instructions, [&](const Instruction& instruction) {
    const auto* kernel = std::get_if<Kernel>(&instruction.action);
    if (kernel != nullptr && !instruction.origin.isBackward && !instruction.origin.module.empty())
      byKind[kernel->computation.kind == KernelKind::Map ? 1 : 0].push_back(instruction.origin.module);
  });
  for (const std::vector<std::string>& modules : byKind)
    if (!modules.empty()) return {modules.front(), modules.back()};
  return {};
}

class PipelineDescriber {
 public:
  PipelineDescriber(const Program& program, const Estimate& estimate, const Wafer& wafer, const StepShape& shape)
      : program_(program),
        estimate_(estimate),
        pipeline_(*pipelineOf(program)),
        stages_(stageCostsOf(program, estimate, shape.wafers)),
        rounds_(static_cast<double>(roundsOf(pipeline_, shape.wafers))),
        sampleHz_(static_cast<double>(program.microBatchSize().value_or(shape.batchSize)) * wafer.clockHz),
        bottleneck_(*std::ranges::max_element(stages_, {}, &StageCost::roundCycles)) {}

  Json describe() const {
    Json stages = Json::array();
    for (const StageCost& stage : stages_) stages.push_back(describe(stage));
    const double flowCycles = cyclesOf(pipeline_);
    return {{"micro_batches", rounds_},
            {"bottleneck", &bottleneck_ - stages_.data()},
            {"bubble", std::max(0.0, 1 - rounds_ * bottleneck_.roundCycles() / flowCycles)},
            {"flow_cycles", flowCycles},
            {"stages", std::move(stages)},
            {"transfers", describeTransfers()}};
  }

 private:
  double cyclesOf(const Instruction& instruction) const {
    return estimate_.instructions.at(instruction.origin.index).ownCycles;
  }
  Json rateAt(double cycles) const { return cycles > 0 ? Json(sampleHz_ / cycles) : Json(); }

  Json describe(const StageCost& stage) const {
    LayoutTable layouts;
    std::vector<int> placements;
    double leastCycles = 0;
    for (const PhaseBody& body : stage.phases)
      walk(body.instructions, [&](const Instruction& instruction) {
        const auto* kernel = std::get_if<Kernel>(&instruction.action);
        if (kernel == nullptr) return;
        placements.push_back(layouts.numberOf(kernel->placement.value(), kernel->computation.extents));
        leastCycles += estimate_.instructions.at(instruction.origin.index).leastCycles;
      });
    const auto [first, last] = endModulesOf(stage);
    return {{"rectangle", toJson(stage.rectangle)},
            {"first_module", first},
            {"last_module", last},
            {"kernels", placements.size()},
            {"active_pes", layouts.workingPes(placements, stage.rectangle)},
            {"samples_per_second", rateAt(stage.roundCycles())},
            {"compute_samples_per_second", rateAt(stage.computeCycles)},
            {"transmission_samples_per_second", rateAt(stage.transferCycles)},
            {"utilization", leastCycles / rounds_ / bottleneck_.roundCycles()},
            {"in_flight", stage.inFlight},
            {"peak_bytes_per_pe", stage.peakSramBytes}};
  }

  /// Null for the ports.
  Json stageAt(const Rectangle& rectangle) const {
    const auto stage = std::ranges::find(stages_, rectangle, &StageCost::rectangle);
    return stage != stages_.end() ? Json(stage - stages_.begin()) : Json();
  }

  Json describeTransfers() const {
    Json rows = Json::array();
    for (const PhaseBody& body : phasesOf(std::get<Repeat>(pipeline_.action))) {
      const auto* movement = std::get_if<Movement>(&body.instructions[1].action);
      if (movement == nullptr) continue;
      const BufferType& from = program_.buffers[movement->source].type;
      const BufferType& to = program_.buffers[movement->destination].type;
      if (endOf(from, to) == endOf(to, from)) continue;
      rows.push_back({{"from", stageAt(endOf(from, to))},
                      {"to", stageAt(endOf(to, from))},
                      {"columns_first", movement->columnsFirst},
                      {"lag", body.phase.lag},
                      {"turn", body.phase.turn},
                      {"cycles", cyclesOf(body.instructions.front()) / rounds_}});
    }
    return rows;
  }

  const Program& program_;
  const Estimate& estimate_;
  const Instruction& pipeline_;
  std::vector<StageCost> stages_;
  double rounds_;
  /// The samples a second if a micro-batch took one cycle.
  double sampleHz_;
  const StageCost& bottleneck_;
};

}  // namespace

Json describePipeline(const Program& program, const Estimate& estimate, const Wafer& wafer, const StepShape& shape) {
  return pipelineOf(program) != nullptr ? PipelineDescriber(program, estimate, wafer, shape).describe() : Json();
}

}  // namespace waferloom
