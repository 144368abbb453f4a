#include "runtime/report/instructions.h"

#include <fmt/ranges.h>

namespace waferloom {
namespace {

/// "65x30, 120x30 -> 65x120".
std::string describeShapes(const Computation& work) {
  const auto shapesOf = [&](const std::vector<Dims>& tensors) {
    std::vector<std::string> shapes;
    shapes.reserve(tensors.size());
    for (const Dims& dims : tensors)
      shapes.push_back(dims.empty() ? "1" : fmt::to_string(fmt::join(extentsOf(work.extents, dims), "x")));
    return fmt::to_string(fmt::join(shapes, ", "));
  };
  return shapesOf(work.einsum.inputs) + " -> " + shapesOf(work.einsum.outputs);
}

void addWork(Fields& row, const Kernel& kernel) {
  const Computation& work = kernel.computation;
  row.add("kind", toString(work.kind))
      .add("einsum", work.einsum.toString())
      .add("extents", work.extents)
      .add("shapes", describeShapes(work))
      .add("slices", kernel.slice ? kernel.slice->count(work.extents) : 1);
  const std::optional<Layout>& placement = kernel.placement;
  if (!placement) {
    row.add("rectangle", nullptr).add("split", nullptr);
    return;
  }
  row.add("rectangle", toJson(placement->rectangle))
      .add("split",
           Fields(2).add("x", lettersOf(placement->axes[kX].dims)).add("y", lettersOf(placement->axes[kY].dims)).take())
      .add("why", kernel.whyPlaced.empty() ? "it lies where its tensors do" : kernel.whyPlaced);
}

}  // namespace

Json toJson(const Rectangle& rectangle) {
  return Fields(4)
      .add("x", rectangle.origin[kX])
      .add("y", rectangle.origin[kY])
      .add("width", rectangle.size[kX])
      .add("height", rectangle.size[kY])
      .take();
}

InstructionRows::InstructionRows(const Listing& listing, const MemoryPlan& memory, const ModuleTable& modules,
                                 LayoutTable& layouts, RouteTable& routes) {
  for (const Listed& listed : listing.instructions) {
    const Kernel* kernel = listed.kernel();
    const Movement* movement = listed.movement();
    if (kernel == nullptr && movement == nullptr) continue;
    const Program& program = listing.programs[listed.program];
    const Origin& origin = listed.instruction->origin;
    Fields row(kernel != nullptr ? 24 : 18);
    row.add("position", listed.owner).add("program", program.name).add("module", origin.module);
    row.add("row", modules.rowOf(listed)).add("op", origin.op).add("backward", origin.isBackward);
    if (!origin.source.empty()) row.add("source", origin.source);
    row.add("rounds", listed.rounds);
    if (listing.isTimed)
      row.add("start_cycle", std::llround(listed.startCycle))
          .add("estimated_cycles", listed.cost.ownCycles)
          .add("exposed_cycles", listed.charged.total());
    if (const Accesses accesses = accessesOf(*listed.instruction); listed.program == 0)
      row.add("reads", memory.numbersOf(accesses.reads)).add("writes", memory.numbersOf(accesses.writes));

    if (movement != nullptr) {
      row.add("kind", toString(movement->kind)).add("tensor", describe(program.buffers[movement->source]));
      if (listing.isTimed) row.add("wavelets", listed.cost.wavelets).add("route", routes.numberOf(listed));
      movements.push_back(row.take());
      continue;
    }
    if (listing.isTimed) row.add("lower_bound_cycles", listed.cost.leastCycles);
    addWork(row, *kernel);
    if (kernel->placement) {
      const int layout = kernelLayouts.emplace_back(layouts.numberOf(*kernel->placement, kernel->computation.extents));
      if (kernel->computation.kind == KernelKind::Product) productLayouts.push_back(layout);
      layouts.addBusyCycles(layout, listed.cost.ownCycles);
      row.add("layout", layout).add("pes", layouts.workingPes(layout));
    }
    kernels.push_back(row.take());
  }
}

}  // namespace waferloom
