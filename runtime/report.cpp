#include "runtime/report.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "ir/program/liveness.h"
#include "passes/cost/estimate.h"
#include "passes/grid/sram_overflow.h"

namespace waferloom {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kReportVersion = 1;

Json toJson(const Rectangle& rectangle) {
  return {{"x", rectangle.origin[kX]},
          {"y", rectangle.origin[kY]},
          {"width", rectangle.size[kX]},
          {"height", rectangle.size[kY]}};
}

Json commonFields(const Wafer& wafer, const StepShape& shape, bool fits, std::optional<int64_t> microBatchSize) {
  return {{"version", kReportVersion},
          {"fits", fits},
          {"strategy", "weight_streaming"},
          {"micro_batch_size", microBatchSize.value_or(shape.batchSize)},
          {"batch_size", shape.batchSize},
          {"num_csx", shape.wafers},
          {"grad_accum_steps", shape.batches},
          {"precision", shape.precision},
          {"wafer",
           {{"name", wafer.name},
            {"width", wafer.size[kX]},
            {"height", wafer.size[kY]},
            {"clock_hz", wafer.clockHz},
            {"unvalidated", wafer.unvalidated}}}};
}

/// Marks the PEs that have a share of their own in a kernel. Those that only repeat a neighbour's work do not count.
class WorkingPes {
 public:
  explicit WorkingPes(const Rectangle& footprint) : footprint_(footprint), isWorking_(footprint.peCount()) {}

  void add(const Layout& placement, const Shape& extents) {
    std::array<std::vector<int64_t>, 2> lines;
    for (const int axis : kAxes) {
      const AxisLayout& split = placement.axes[axis];
      const int64_t peCount = placement.rectangle.size[axis];
      for (int64_t pe = 0; pe < (split.isSplit() ? peCount : 1); ++pe)
        if (!split.held(extents, peCount, {pe, pe + 1}).empty()) lines[axis].push_back(pe);
    }
    if (!seen_.emplace(placement.rectangle, lines).second) return;
    for (const int64_t y : lines[kY])
      for (const int64_t x : lines[kX]) isWorking_[footprint_.indexOf(placement.rectangle, {x, y})] = true;
  }

  int64_t count() const { return std::ranges::count(isWorking_, true); }

 private:
  Rectangle footprint_;
  std::vector<bool> isWorking_;
  std::set<std::pair<Rectangle, std::array<std::vector<int64_t>, 2>>> seen_;
};

int64_t workingPeCount(const Program& program, std::optional<KernelKind> onlyKind) {
  WorkingPes working(program.footprint().value_or(Rectangle()));
  walk(program.body, [&](const Instruction& instruction) {
    const auto* kernel = std::get_if<Kernel>(&instruction.action);
    if (kernel != nullptr && kernel->placement &&
        onlyKind.value_or(kernel->computation.kind) == kernel->computation.kind)
      working.add(*kernel->placement, kernel->computation.extents);
  });
  return working.count();
}

Json describeKernel(const Kernel& kernel) {
  const Computation& work = kernel.computation;
  Json entry = {{"kind", toString(work.kind)}, {"einsum", work.einsum.toString()},
                {"extents", work.extents},     {"slices", kernel.slice ? kernel.slice->count(work.extents) : 1},
                {"rectangle", nullptr},        {"split", nullptr}};
  if (const std::optional<Layout>& placement = kernel.placement) {
    entry["rectangle"] = toJson(placement->rectangle);
    entry["split"] = {{"x", lettersOf(placement->axes[kX].dims)}, {"y", lettersOf(placement->axes[kY].dims)}};
  }
  return entry;
}

/// Visits each instruction with how often it runs for one batch, on all wafers together.
void walkRounds(const Sequence& sequence, int64_t rounds,
                const std::function<void(const Instruction&, int64_t)>& visit) {
  for (const Instruction& instruction : sequence) {
    visit(instruction, rounds);
    const auto* repeat = std::get_if<Repeat>(&instruction.action);
    if (const Sequence* body = bodyOf(instruction))
      walkRounds(*body, rounds * (repeat != nullptr ? repeat->count : 1), visit);
    if (const auto* parallel = std::get_if<Parallel>(&instruction.action))
      for (const Sequence& region : parallel->regions) walkRounds(region, rounds, visit);
  }
}

void addInstructions(const Program& program, const Estimate& cost, Json& kernels, Json& movements) {
  walkRounds(program.body, 1, [&](const Instruction& instruction, int64_t rounds) {
    const Origin& origin = instruction.origin;
    if (!std::holds_alternative<Kernel>(instruction.action) && !std::holds_alternative<Movement>(instruction.action))
      return;
    const auto cycles = cost.instructionCycles.find(origin.index);
    Json entry = {{"program", program.name},
                  {"module", origin.module},
                  {"op", origin.op},
                  {"rounds", rounds},
                  {"estimated_cycles", cycles != cost.instructionCycles.end() ? cycles->second : 0}};
    if (!origin.source.empty()) entry["source"] = origin.source;
    if (const auto* kernel = std::get_if<Kernel>(&instruction.action)) {
      entry.update(describeKernel(*kernel));
      kernels.push_back(std::move(entry));
    } else {
      const auto& movement = std::get<Movement>(instruction.action);
      entry.update({{"kind", toString(movement.kind)}, {"tensor", describe(program.buffers[movement.source])}});
      movements.push_back(std::move(entry));
    }
  });
}

/// What the program does, for each batch, to get by with the SRAM that there is.
Json describeSavings(const Program& program, const ModelWork& model) {
  int64_t loops = 0;
  double multiplyAdds = 0;
  std::map<BufferId, double> spilledBytes;
  std::set<BufferId> streamed;
  walkRounds(program.body, 1, [&](const Instruction& instruction, int64_t rounds) {
    if (const auto* repeat = std::get_if<Repeat>(&instruction.action)) loops += repeat->samples ? 0 : 1;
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
  });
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

Json describeEstimate(const StepEstimate& step, bool spills, const Executable& executable, const Wafer& wafer,
                      const StepShape& shape) {
  const double samplesPerSecond = static_cast<double>(shape.samples()) / step.seconds();
  const auto timesIfKnown = [](std::optional<int64_t> count, double each) {
    return count ? Json(static_cast<double>(*count) * each) : Json();
  };
  const std::string unchecked = whyUnchecked(step, spills, executable, wafer, shape);
  return {
      {"step_seconds", step.seconds()},
      {"samples_per_second", samplesPerSecond},
      {"tokens_per_second", timesIfKnown(shape.tokensPerSample, samplesPerSecond)},
      {"run_steps", shape.plannedSteps ? Json(*shape.plannedSteps) : Json()},
      {"run_seconds", timesIfKnown(shape.plannedSteps, step.seconds())},
      {"multiply_adds", static_cast<double>(shape.batches) * executable.work.multiplyAdds()},
      {"utilization", step.utilization()},
      {"bound_by", step.bound()},
      {"overlapped_optimizer_seconds", step.overlappedSeconds},
      {"checked_against_hardware", unchecked.empty()},
      {"error",
       unchecked.empty() ? Json{{"relative", wafer.estimateError.value_or(0)}, {"basis", wafer.calibration}} : Json()},
      {"why_unchecked", unchecked.empty() ? Json() : Json(unchecked)},
      {"seconds",
       {{"compute", step.computeSeconds},
        {"collectives", step.collectiveSeconds},
        {"streams", step.streamSeconds},
        {"off_wafer", step.offWaferSeconds},
        {"tree", step.treeSeconds},
        {"fixed", step.fixedSeconds}}}};
}

}  // namespace

double externalBytes(const Executable& executable) {
  std::set<std::string> counted;
  double bytes = 0;
  int64_t temporaryBytes = 0;
  for (const Program& program : executable.programs) {
    std::vector<int64_t> temporaries;
    for (const Buffer& buffer : program.buffers) {
      const bool isTemporary = buffer.storage == Storage::External && !buffer.isPersistent() && !buffer.part;
      temporaries.push_back(isTemporary ? buffer.type.tensorBytes() : 0);
      if (buffer.isPersistent() && counted.insert(buffer.name).second)
        bytes += static_cast<double>(buffer.type.tensorBytes());
    }
    temporaryBytes = std::max(temporaryBytes, findPeak(liveRanges(program), temporaries).bytes);
  }
  return bytes + static_cast<double>(temporaryBytes);
}

Json makeReport(const Executable& executable, const Wafer& wafer, const StepShape& shape) {
  Json kernels = Json::array();
  Json movements = Json::array();
  const StepEstimate step = estimateStep(executable, wafer, shape);
  for (size_t i = 0; i < step.programs.size(); ++i)
    addInstructions(executable.programs[i], step.programs[i], kernels, movements);
  // That which reads the batch comes first.
  const Program* placed = &executable.programs.at(0);
  const double placedSeconds = static_cast<double>(shape.batches) * step.programs.front().cycles / wafer.clockHz;

  Json report = commonFields(wafer, shape, /*fits=*/true, placed->microBatchSize());
  report["why_unsplit"] = executable.whyUnsplit.empty() ? Json() : Json(executable.whyUnsplit);
  report["micro_batch_trials"] = describeTrials(executable.trials, wafer, shape, step.seconds() - placedSeconds);
  report["rectangle"] = toJson(placed->footprint().value_or(Rectangle{.size = {0, 0}}));
  report["pes_used"] = workingPeCount(*placed, std::nullopt);
  report["pes_with_product_work"] = workingPeCount(*placed, KernelKind::Product);
  report["sram"] = {{"peak_bytes_per_pe", placed->peakSramBytes()},
                    {"limit_bytes_per_pe", wafer.usableSramBytes()},
                    {"code_bytes_per_pe", placed->codeBytes}};
  report["external_memory"] = {{"bytes", static_cast<int64_t>(externalBytes(executable))},
                               {"limit_bytes", wafer.externalCapacityBytes}};
  report["sram_savings"] = describeSavings(*placed, executable.work);
  report["estimate"] = describeEstimate(step, report["sram_savings"]["spilled_bytes"] > 0, executable, wafer, shape);
  report["kernels"] = std::move(kernels);
  report["movements"] = std::move(movements);
  return report;
}

Json makeMisfitReport(const Error& misfit, const Wafer& wafer, const StepShape& shape) {
  const auto* overflow = dynamic_cast<const SramOverflow*>(&misfit);
  Json report =
      commonFields(wafer, shape, /*fits=*/false, overflow != nullptr ? overflow->microBatchSize() : std::nullopt);
  report["reason"] = misfit.what();
  report["micro_batch_trials"] =
      describeTrials(overflow != nullptr ? overflow->trials() : std::vector<MicroBatchTrial>(), wafer, shape, 0);
  if (overflow != nullptr)
    report["sram"] = {{"peak_bytes_per_pe", overflow->neededBytesPerPe()},
                      {"limit_bytes_per_pe", wafer.usableSramBytes()}};
  report["kernels"] = Json::array();
  return report;
}

}  // namespace waferloom
