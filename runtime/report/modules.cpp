#include "runtime/report/modules.h"

#include "runtime/report/layer_names.h"

namespace waferloom {
namespace {

WeightShapes weightShapesOf(const Listing& listing, const MemoryPlan& memory) {
  WeightShapes modules;
  const Program& program = listing.placed();
  // A kernel may see only a block of a weight, and how that is cut depends on the grid.
  std::map<BufferId, BufferId> firstCopies;
  const auto firstCopyOf = [&](BufferId id) {
    return firstCopies.try_emplace(program.wholeOf(id), program.wholeOf(id)).first->second;
  };
  for (const Listed& listed : listing.instructions) {
    const Kernel* kernel = listed.kernel();
    if (listed.program > 0 || (kernel == nullptr && listed.movement() == nullptr)) continue;
    const Origin& origin = listed.instruction->origin;
    std::set<Shape>& shapes = modules[origin.module];
    if (const Movement* movement = listed.movement())
      firstCopies.try_emplace(program.wholeOf(movement->destination), firstCopyOf(movement->source));
    if (kernel == nullptr || kernel->computation.kind != KernelKind::Product || origin.isBackward) continue;
    for (const BufferId input : kernel->inputs)
      if (memory.kindOf(input) == TensorKind::Weight) shapes.insert(program.buffers[firstCopyOf(input)].type.shape);
  }
  for (const BufferId tensor : memory.aliveAtPeak()) modules.try_emplace(program.buffers[tensor].origin.module);
  return modules;
}

struct ModuleSums {
  int64_t instances = 0;
  SpentCycles spent;
  double leastCycles = 0;
  double stepSeconds = 0;
  int64_t peakBytes = 0;
  const Listed* mainKernel = nullptr;

  /// Without times, the one with the most points.
  void consider(const Listed& listed) {
    const auto rank = [](const Listed& each) {
      const Kernel& kernel = *each.kernel();
      return std::tuple(kernel.placement.has_value(), each.cost.ownCycles,
                        uncheckedElementCount(kernel.computation.extents));
    };
    if (mainKernel == nullptr || rank(listed) > rank(*mainKernel)) mainKernel = &listed;
  }
};

}  // namespace

ModuleTable::ModuleTable(const Listing& listing, const MemoryPlan& memory) : listing_(listing), memory_(memory) {
  std::map<std::string, int> rowsByName;
  for (const auto& [module, folded] : foldLayerNames(weightShapesOf(listing, memory))) {
    const auto [row, isNew] = rowsByName.try_emplace(folded, names_.size());
    if (isNew) names_.push_back(folded.empty() ? "(outside any module)" : folded);
    rows_[module] = row->second;
  }
  if (listing.programs.size() > 1) names_.emplace_back("(optimizer)");
}

int ModuleTable::rowOf(const Listed& listed) const {
  return listed.program > 0 ? static_cast<int>(names_.size() - 1) : rows_.at(listed.instruction->origin.module);
}

Json ModuleTable::toJson(std::span<const double> secondsPerCycle) const {
  std::vector<ModuleSums> sums(names_.size());
  for (const auto& [module, row] : rows_) ++sums[row].instances;
  for (const Listed& listed : listing_.instructions) {
    if (listed.kernel() == nullptr && listed.movement() == nullptr) continue;
    ModuleSums& sum = sums[rowOf(listed)];
    sum.spent.add(listed.charged);
    // In a pipeline a kernel is charged only its PEs' share of its time.
    if (listed.cost.ownCycles > 0)
      sum.leastCycles += listed.cost.leastCycles * (listed.cost.spent.total() / listed.cost.ownCycles);
    if (listing_.isTimed) sum.stepSeconds += listed.charged.total() * secondsPerCycle[listed.program];
    if (listed.kernel() != nullptr) sum.consider(listed);
  }
  for (const BufferId id : memory_.aliveAtPeak()) {
    const Buffer& tensor = listing_.placed().buffers[id];
    sums[rows_.at(tensor.origin.module)].peakBytes += tensor.type.bytesPerPe();
  }

  Json rows = Json::array();
  for (size_t i = 0; i < sums.size(); ++i) {
    const ModuleSums& sum = sums[i];
    Json& row =
        rows.emplace_back(Json{{"name", names_[i]},
                               {"instances", std::max<int64_t>(1, sum.instances)},
                               {"main_kernel", sum.mainKernel != nullptr ? Json(sum.mainKernel->owner) : Json()},
                               {"peak_bytes_per_pe", sum.peakBytes}});
    if (listing_.isTimed)
      row.update({{"step_seconds", sum.stepSeconds},
                  {"exposed_cycles", sum.spent.total()},
                  {"compute_cycles", sum.spent.computeCycles},
                  {"collective_cycles", sum.spent.collectiveCycles},
                  {"stream_cycles", sum.spent.portCycles},
                  {"off_wafer_cycles", sum.spent.offWaferCycles},
                  {"lower_bound_cycles", sum.leastCycles}});
  }
  return rows;
}

}  // namespace waferloom
