#include "runtime/report/report.h"

#include <algorithm>
#include <map>
#include <set>

#include "ir/program/phases.h"
#include "passes/grid/sram_overflow.h"
#include "runtime/report/advice.h"
#include "runtime/report/instructions.h"
#include "runtime/report/stages.h"
#include "runtime/report/timeline.h"

namespace waferloom {
namespace {

Fields commonFields(const Wafer& wafer, const StepShape& shape, Strategy strategy, bool fits,
                    std::optional<int64_t> microBatchSize) {
  Fields report(32);
  report.add("version", kReportVersion)
      .add("fits", fits)
      .add("strategy", toString(strategy))
      .add("micro_batch_size", microBatchSize.value_or(shape.batchSize))
      .add("batch_size", shape.batchSize)
      .add("num_csx", shape.wafers)
      .add("grad_accum_steps", shape.batches)
      .add("precision", shape.precision)
      .add("wafer", Json{{"name", wafer.name},
                         {"width", wafer.size[kX]},
                         {"height", wafer.size[kY]},
                         {"clock_hz", wafer.clockHz},
                         {"unvalidated", wafer.unvalidated}});
  return report;
}

/// Where everything is. Its figures and its long lists are added apart, so that a report's figures come first.
class Placement {
 public:
  Placement(const Listing& listing, const Wafer& wafer)
      : listing_(listing),
        memory_(listing.placed()),
        modules_(listing, memory_),
        routes_(listing.placed(), wafer),
        rows_(listing, memory_, modules_, layouts_, routes_) {}

  void addFigures(Fields& report) const {
    const Rectangle footprint = listing_.placed().footprint().value_or(Rectangle{.size = {0, 0}});
    report.add("rectangle", toJson(footprint))
        .add("pes_used", layouts_.workingPes(rows_.kernelLayouts, footprint))
        .add("pes_with_product_work", layouts_.workingPes(rows_.productLayouts, footprint))
        .add("sram", memory_.describeSram());
  }

  void addLists(Fields& report, std::span<const double> secondsPerCycle = {}) && {
    report.add("modules", modules_.toJson(secondsPerCycle))
        .add("kernels", std::move(rows_.kernels))
        .add("movements", std::move(rows_.movements))
        .add("tensors", memory_.describeTensors(layouts_));
    report.add("layouts", layouts_.toJson()).add("routes", routes_.routes()).add("profiles", routes_.profiles());
  }

 private:
  const Listing& listing_;
  MemoryPlan memory_;
  ModuleTable modules_;
  LayoutTable layouts_;
  RouteTable routes_;
  InstructionRows rows_;
};

Json describePrograms(const Listing& listing, const StepEstimate& step) {
  Json rows = Json::array();
  for (size_t i = 0; i < listing.programs.size(); ++i) {
    const auto first = std::ranges::lower_bound(listing.instructions, i, {}, &Listed::program);
    rows.push_back({{"name", listing.programs[i].name},
                    {"first_position", first - listing.instructions.begin()},
                    {"estimated_cycles", step.programs[i].cycles}});
  }
  return rows;
}

/// What the program does, for each batch, to get by with the SRAM that there is.
Json describeSramSavings(const Listing& listing, const ModelWork& model) {
  const Program& program = listing.placed();
  int64_t loops = 0;
  double multiplyAdds = 0;
  std::map<BufferId, double> spilledBytes;
  std::set<BufferId> streamed;
  for (const Listed& listed : listing.instructions) {
    if (listed.program > 0) break;
    const Instruction& instruction = *listed.instruction;
    const int64_t rounds = listed.rounds;
    if (const auto* repeat = std::get_if<Repeat>(&instruction.action))
      loops += repeat->samples || hasPhases(*repeat) ? 0 : 1;
    // A sliced kernel's extents are those of all its slices.
    if (const auto* kernel = std::get_if<Kernel>(&instruction.action);
        kernel != nullptr && kernel->computation.kind == KernelKind::Product)
      multiplyAdds += static_cast<double>(rounds) * uncheckedElementCount(kernel->computation.extents) *
                      kernel->computation.density;
    const auto* movement = std::get_if<Movement>(&instruction.action);
    if (movement != nullptr && movement->kind == MovementKind::Stream)
      streamed.insert(program.wholeOf(movement->source));
    if (movement != nullptr && movement->kind == MovementKind::Spill)
      spilledBytes[program.wholeOf(movement->destination)] +=
          static_cast<double>(rounds * program.buffers[movement->source].type.tensorBytes());
  }
  double bytes = 0;
  for (const auto& [buffer, spilled] : spilledBytes)
    bytes += streamed.contains(buffer) && !program.buffers[buffer].isPersistent() ? spilled : 0;
  return {{"loops_over_blocks", loops},
          {"recomputed_share", model.multiplyAdds() > 0 ? std::max(0.0, multiplyAdds / model.multiplyAdds() - 1) : 0},
          {"spilled_bytes", bytes}};
}

/// `otherSeconds` is the part of a step that no micro-batch changes.
Json describeTrials(const std::vector<MicroBatchTrial>& trials, const Wafer& wafer, const StepShape& shape,
                    double otherSeconds) {
  Json rows = Json::array();
  for (const auto& [size, peakBytes, cycles] : trials) {
    Json& row = rows.emplace_back(Json{{"size", size},
                                       {"fits", cycles.has_value()},
                                       {"peak_bytes_per_pe", peakBytes},
                                       {"samples_per_second", nullptr}});
    if (cycles)
      row["samples_per_second"] = static_cast<double>(shape.samples()) /
                                  (static_cast<double>(shape.batches) * *cycles / wafer.clockHz + otherSeconds);
  }
  return rows;
}

/// Why the wafer's measured error says nothing about this step. Empty if it does.
std::string whyUnchecked(const StepEstimate& step, bool spills, const Executable& executable, const Wafer& wafer,
                         const StepShape& shape) {
  constexpr double kFewestMultiplyAdds = 1e12;
  constexpr int64_t kMostTokensPerSample = 8192;
  if (executable.strategy == Strategy::Pipeline)
    return "a pipeline's estimate is only roughly checked against hardware, on one model and to a factor of two";
  if (!wafer.estimateError) return "no run on a wafer with these values has been published";
  if (executable.work.wideMultiplyAdds > executable.work.halfMultiplyAdds)
    return "the published runs are all in 16 bits";
  if (executable.work.multiplyAdds() < kFewestMultiplyAdds)
    return "the published runs that it is checked against are all far larger";
  if (executable.programs.size() == 1) return "the published runs that it is checked against are all of training";
  bool skipsZeros = false;
  walk(executable.programs.front().body, [&](const Instruction& instruction) {
    if (const auto* kernel = std::get_if<Kernel>(&instruction.action)) skipsZeros |= kernel->computation.density < 1;
  });
  if (skipsZeros) return "no published run has sparse weights or experts";
  if (!shape.tokensPerSample) return "the published runs that it is checked against are all of language models";
  if (*shape.tokensPerSample > kMostTokensPerSample)
    return "the published runs that it is checked against all have far shorter sequences";
  if (spills && step.streamSeconds > step.computeSeconds)
    return "it waits longer for external memory than it computes, and spills, as no checked run does";
  const int64_t pes = executable.programs.front().footprint().value_or(Rectangle()).peCount();
  return 4 * pes >= 3 * Rectangle{.size = wafer.size}.peCount() ? "" : "the published runs all have the whole wafer";
}

/// The error is that of the estimate, relative to what was measured.
Json describeError(double samplesPerSecond, const Wafer& wafer) {
  const double relative = wafer.estimateError.value();
  return {{"relative", relative},
          {"basis", wafer.calibration},
          {"samples_per_second", {samplesPerSecond / (1 + relative), samplesPerSecond / (1 - relative)}}};
}

Json describeStep(const StepEstimate& step, bool spills, const Executable& executable, const Wafer& wafer,
                  const StepShape& shape) {
  const double samplesPerSecond = static_cast<double>(shape.samples()) / step.seconds();
  const auto timesIfKnown = [](std::optional<int64_t> count, double each) {
    return count ? Json(static_cast<double>(*count) * each) : Json();
  };
  const std::string unchecked = whyUnchecked(step, spills, executable, wafer, shape);
  return {{"step_seconds", step.seconds()},
          {"samples_per_second", samplesPerSecond},
          {"tokens_per_second", timesIfKnown(shape.tokensPerSample, samplesPerSecond)},
          {"run_steps", shape.plannedSteps ? Json(*shape.plannedSteps) : Json()},
          {"run_seconds", timesIfKnown(shape.plannedSteps, step.seconds())},
          {"multiply_adds", static_cast<double>(shape.batches) * executable.work.multiplyAdds()},
          {"utilization", step.utilization()},
          {"bound_by", step.bound()},
          {"overlapped_optimizer_seconds", step.overlappedSeconds},
          {"checked_against_hardware", unchecked.empty()},
          {"error", unchecked.empty() ? describeError(samplesPerSecond, wafer) : Json()},
          {"why_unchecked", unchecked.empty() ? Json() : Json(unchecked)},
          {"seconds",
           {{"compute", step.computeSeconds},
            {"collectives", step.collectiveSeconds},
            {"streams", step.streamSeconds},
            {"off_wafer", step.offWaferSeconds},
            {"idle", step.idleSeconds},
            {"tree", step.treeSeconds},
            {"fixed", step.fixedSeconds}}}};
}

}  // namespace

Json makeReport(const Executable& executable, const Wafer& wafer, const StepShape& shape) {
  const StepEstimate step = estimateStep(executable, wafer, shape);
  const Listing listing(executable.programs, step.programs);
  Placement placement(listing, wafer);
  const double placedSeconds = static_cast<double>(shape.batches) * step.programs.front().cycles / wafer.clockHz;
  const Json savings = describeSramSavings(listing, executable.work);

  Fields report = commonFields(wafer, shape, executable.strategy, /*fits=*/true, listing.placed().microBatchSize());
  report.add("why_strategy", executable.whyStrategy.empty() ? Json() : Json(executable.whyStrategy))
      .add("why_unsplit", executable.whyUnsplit.empty() ? Json() : Json(executable.whyUnsplit))
      .add("micro_batch_trials", describeTrials(executable.trials, wafer, shape, step.seconds() - placedSeconds));
  placement.addFigures(report);
  report
      .add("external_memory", Json{{"bytes", static_cast<int64_t>(externalBytes(executable.programs))},
                                   {"limit_bytes", wafer.externalCapacityBytes}})
      .add("sram_savings", savings)
      .add("estimate", describeStep(step, savings["spilled_bytes"] > 0, executable, wafer, shape))
      .add("advice", advise(executable, wafer, shape, step))
      .add("pipeline", describePipeline(listing.placed(), step.programs.front(), wafer, shape))
      .add("programs", describePrograms(listing, step));
  std::move(placement).addLists(report, step.secondsPerCycle);
  return report.add("timeline", describeTimeline(listing)).take();
}

Json makeFailureReport(const std::exception& error, const Wafer& wafer, const StepShape& shape, Strategy strategy) {
  const auto* overflow = dynamic_cast<const SramOverflow*>(&error);
  const std::optional<SramOverflow::Search> search = overflow != nullptr ? overflow->search() : std::nullopt;
  Fields report = commonFields(wafer, shape, strategy, /*fits=*/false,
                               search ? std::optional(search->microBatchSize) : std::nullopt);
  const auto* ours = dynamic_cast<const Error*>(&error);
  // Python's and libtorch's exceptions end in a backtrace.
  const std::string_view message = error.what();
  const size_t end = std::min(message.find("\n\nAt:\n"), message.find("\nException raised from"));
  report.add("exit_status", static_cast<int>(ours != nullptr ? ours->status() : Status::RunFailed))
      .add("reason", message.substr(0, end))
      .add("micro_batch_trials", search ? describeTrials(search->trials, wafer, shape, 0) : Json::array())
      .add("advice", search ? adviceToFit(search->remedy) : Json::array());
  if (overflow == nullptr) return report.add("kernels", Json::array()).take();

  const Listing listing({overflow->plan().get(), 1});
  Placement placement(listing, wafer);
  placement.addFigures(report);
  std::move(placement).addLists(report);
  return report.take();
}

}  // namespace waferloom
