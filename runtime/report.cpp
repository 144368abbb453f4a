#include "runtime/report.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "ir/program/liveness.h"
#include "passes/cost/estimate.h"
#include "passes/grid/sram_overflow.h"
#include "support/arithmetic.h"
#include "support/text.h"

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

Json commonFields(const Wafer& wafer, const StepShape& shape, bool fits) {
  return {{"version", kReportVersion},
          {"fits", fits},
          {"strategy", "weight_streaming"},
          {"micro_batch_size", shape.batchSize},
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
  Json entry = {{"kind", toString(work.kind)},
                {"einsum", work.einsum.toString()},
                {"extents", work.extents},
                {"slices", kernel.slice ? ceilDiv(work.extents[kernel.slice->dim], kernel.slice->size) : 1},
                {"rectangle", nullptr},
                {"split", nullptr}};
  if (const std::optional<Layout>& placement = kernel.placement) {
    entry["rectangle"] = toJson(placement->rectangle);
    entry["split"] = {{"x", lettersOf(placement->axes[kX].dims)}, {"y", lettersOf(placement->axes[kY].dims)}};
  }
  return entry;
}

void addInstructions(const Program& program, const Estimate& cost, Json& kernels, Json& movements) {
  walk(program.body, [&](const Instruction& instruction) {
    const Origin& origin = instruction.origin;
    const auto cycles = cost.instructionCycles.find(origin.index);
    if (cycles == cost.instructionCycles.end()) return;
    Json entry = {
        {"program", program.name}, {"module", origin.module}, {"op", origin.op}, {"estimated_cycles", cycles->second}};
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

/// Of its products. A sliced kernel's extents are those of all its slices.
double multiplyAddsOf(const Program& program) {
  double count = 0;
  walk(program.body, [&](const Instruction& instruction) {
    const auto* kernel = std::get_if<Kernel>(&instruction.action);
    if (kernel != nullptr && kernel->computation.kind == KernelKind::Product)
      count += static_cast<double>(elementCount(kernel->computation.extents));
  });
  return count;
}

std::string countKinds(const Json& instructions) {
  std::map<std::string, int> counts;
  for (const Json& instruction : instructions) ++counts[instruction["kind"]];
  std::string text;
  for (const auto& [kind, count] : counts) text += fmt::format("{}{} {}", text.empty() ? "" : ", ", count, kind);
  return text;
}

}  // namespace

double externalBytes(const Executable& executable) {
  std::set<std::string> counted;
  double bytes = 0;
  int64_t temporaryBytes = 0;
  for (const Program& program : executable.programs) {
    std::vector<int64_t> temporaries;
    for (const Buffer& buffer : program.buffers) {
      const bool isTemporary = buffer.storage == Storage::External && !buffer.isPersistent();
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
  Estimate step;
  double multiplyAdds = 0;
  const Program* placed = &executable.programs.at(0);
  for (const Program& program : executable.programs) {
    const Estimate cost = estimate(program, wafer);
    addInstructions(program, cost, kernels, movements);
    const int64_t runs = program.footprint() ? shape.batches : 1;
    step.append(cost, runs);
    multiplyAdds += static_cast<double>(runs) * multiplyAddsOf(program);
    if (program.footprint()) placed = &program;
  }
  const double stepSeconds = wafer.stepSeconds(step.cycles);

  Json report = commonFields(wafer, shape, /*fits=*/true);
  report["rectangle"] = toJson(placed->footprint().value_or(Rectangle{.size = {0, 0}}));
  report["pes_used"] = workingPeCount(*placed, std::nullopt);
  report["pes_with_product_work"] = workingPeCount(*placed, KernelKind::Product);
  report["sram"] = {{"peak_bytes_per_pe", placed->peakSramBytes()},
                    {"limit_bytes_per_pe", wafer.usableSramBytes()},
                    {"code_bytes_per_pe", placed->codeBytes}};
  report["external_memory"] = {{"bytes", static_cast<int64_t>(externalBytes(executable))},
                               {"limit_bytes", wafer.externalCapacityBytes}};
  report["estimate"] = {{"step_seconds", stepSeconds},
                        {"samples_per_second", static_cast<double>(shape.samples()) / stepSeconds},
                        {"multiply_adds", multiplyAdds},
                        {"checked_against_hardware", false},
                        {"seconds",
                         {{"compute", step.computeCycles / wafer.clockHz},
                          {"collectives", step.collectiveCycles / wafer.clockHz},
                          {"streams", step.portCycles / wafer.clockHz},
                          {"off_wafer", step.offWaferCycles / wafer.clockHz},
                          {"fixed", wafer.stepOverheadSeconds}}}};
  report["kernels"] = std::move(kernels);
  report["movements"] = std::move(movements);
  return report;
}

Json makeMisfitReport(const Error& misfit, const Wafer& wafer, const StepShape& shape) {
  Json report = commonFields(wafer, shape, /*fits=*/false);
  report["reason"] = misfit.what();
  if (const auto* overflow = dynamic_cast<const SramOverflow*>(&misfit))
    report["sram"] = {{"peak_bytes_per_pe", overflow->neededBytesPerPe()},
                      {"limit_bytes_per_pe", wafer.usableSramBytes()}};
  report["kernels"] = Json::array();
  return report;
}

std::vector<std::string> summarize(const Json& report) {
  const Json& wafer = report["wafer"];
  const Json& sram = report["sram"];
  const Json& time = report["estimate"];
  const Json& parts = time["seconds"];
  const GridSize size = {report["rectangle"]["width"], report["rectangle"]["height"]};
  const int64_t peakBytes = sram["peak_bytes_per_pe"];
  const int64_t limitBytes = sram["limit_bytes_per_pe"];
  std::vector<std::string> lines = {
      fmt::format("Placement  {} PEs of {} ({}), weight streaming; {} of {} PEs do product work", toString(size),
                  wafer["name"].get<std::string>(), toString(GridSize{wafer["width"], wafer["height"]}),
                  withCommas(report["pes_with_product_work"]), withCommas(size[kX] * size[kY])),
      fmt::format("Program    kernels: {}; movements: {}", countKinds(report["kernels"]),
                  countKinds(report["movements"])),
      fmt::format("Memory     SRAM {} of {} bytes per PE ({}%); external {}", withCommas(peakBytes),
                  withCommas(limitBytes), 100 * peakBytes / limitBytes,
                  formatBytes(report["external_memory"]["bytes"])),
      fmt::format("Estimate   {} a step, {:.1f} samples/sec (simulated time, from a cost model not checked against "
                  "hardware{})",
                  formatSeconds(time["step_seconds"]), time["samples_per_second"].get<double>(),
                  wafer["unvalidated"] ? ", on an unvalidated wafer" : ""),
      fmt::format("           = compute {} + collectives {} + streams {} + off wafer {} + fixed {}",
                  formatSeconds(parts["compute"]), formatSeconds(parts["collectives"]), formatSeconds(parts["streams"]),
                  formatSeconds(parts["off_wafer"]), formatSeconds(parts["fixed"])),
  };
  if (const std::string precision = report["precision"]; precision != StepShape().precision)
    lines.push_back(
        fmt::format("Precision  values are rounded to {}, but memory and time are those of 32-bit words", precision));
  return lines;
}

}  // namespace waferloom
