#include "passes/cost/sliced_movement.h"

#include <cmath>

#include "ir/program/timing.h"

namespace waferloom {
namespace {

/// If `part` of a tensor lies on some of the PEs along an axis, keeps only those, and returns that axis.
/// Which ones they are is known only for `first` of a lone dimension; any others are taken to be at one end.
std::optional<int> narrowToOwners(Layout& layout, const Shape& whole, const Shape& part, int64_t first) {
  std::optional<int> narrowed;
  for (const int axis : kAxes) {
    const Dims& dims = layout.axes[axis].dims;
    const int64_t pes = layout.rectangle.size[axis];
    double share = 1;
    for (const int dim : dims) {
      share *= static_cast<double>(part[dim]) / static_cast<double>(whole[dim]);
      if (part[dim] > 1) break;
    }
    if (share == 1) continue;
    narrowed = axis;
    layout.rectangle.size[axis] = static_cast<int64_t>(std::ceil(share * static_cast<double>(pes)));
    if (dims.size() > 1 || layout.axes[axis].spread > 1) continue;
    const auto ownerOf = [&](int64_t index) { return ((index + 1) * pes - 1) / whole[dims.front()]; };
    layout.rectangle.origin[axis] += ownerOf(first);
    layout.rectangle.size[axis] = ownerOf(first + part[dims.front()] - 1) - ownerOf(first) + 1;
  }
  return narrowed;
}

/// The part of the PEs along an axis that have the longest run of a loop's kernel.
double fullestPart(const Loop& loop, int axis) {
  for (const Instruction& instruction : loop.body) {
    const auto* kernel = std::get_if<Kernel>(&instruction.action);
    if (kernel == nullptr || !kernel->placement || !kernel->placement->axes[axis].isSplit()) continue;
    const int64_t pes = kernel->placement->rectangle.size[axis];
    const int64_t extent = kernel->placement->axes[axis].extent(kernel->computation.extents);
    return static_cast<double>((extent - 1) % pes + 1) / static_cast<double>(pes);
  }
  return 1;
}

}  // namespace

bool spillsThroughAChain(const Program& program, const Movement& movement, const Loop* loop) {
  const std::optional<Layout>& from = program.buffers[movement.source].type.layout;
  if (loop == nullptr || movement.kind != MovementKind::Spill || !movement.async || from.value().axes[kX].partial ||
      !from->axes[kY].partial)
    return false;
  return std::ranges::all_of(loop->body, [&](const Instruction& instruction) {
    const auto* other = std::get_if<Movement>(&instruction.action);
    if (other == nullptr || other == &movement) return true;
    const std::optional<Layout>& source = program.buffers[other->source].type.layout;
    const std::optional<Layout>& destination = program.buffers[other->destination].type.layout;
    return source && destination && source->axes[kY] == destination->axes[kY];
  });
}

std::optional<SliceCost> sliceCost(const Wafer& wafer, const Program& program, const Movement& movement,
                                   const Loop* loop, int64_t iteration, std::optional<ReduceAlgorithm> algorithm,
                                   int64_t ports) {
  const auto withoutWindow = [&](BufferId id) {
    const BufferType& type = program.buffers[id].type;
    const std::optional<Layout> layout = movement.columnsFirst ? transposed(type.layout.value()) : type.layout;
    return BufferType{.shape = type.shape, .element = type.element, .layout = layout, .half = type.half};
  };
  BufferType source = withoutWindow(movement.source);
  BufferType destination = withoutWindow(movement.destination);
  int64_t first = 0;
  bool isFirst = true;
  bool isLast = true;
  if (const std::optional<Slice>& slice = movement.slice) {
    const Interval range = slice->range(source.shape, iteration);
    if (range.empty()) return std::nullopt;
    first = range.begin;
    isFirst = iteration + slice->ahead == 0;
    isLast = iteration + slice->ahead + 1 == slice->count(source.shape);
    source.shape = destination.shape = slice->extentsIn(source.shape, iteration);
  }
  std::optional<int> ownersAxis;
  if (source.layout && destination.layout) {
    const auto wholeShape = [&](BufferId id) -> const Shape& {
      return program.buffers[program.wholeOf(id)].type.shape;
    };
    const bool isPart = program.buffers[movement.source].part.has_value();
    ownersAxis = narrowToOwners(*source.layout, wholeShape(movement.source), source.shape, isPart ? 0 : first);
    if (program.buffers[movement.destination].part)
      narrowToOwners(*destination.layout, wholeShape(movement.destination), destination.shape, 0);
  }

  const bool isChained = !algorithm && spillsThroughAChain(program, movement, loop);
  const MovementCost whole =
      movementCost(wafer, source, destination, isChained ? ReduceAlgorithm::Chain : algorithm, movement.density, ports);
  SliceCost cost = {whole.reduceCycles, whole.exchangeCycles, whole.flightCycles};
  cost.wavelets = movement.density * uncheckedElementCount(source.shape) * waveletsPerElement(destination);
  if (destination.layout)
    cost.datapathCycles =
        movement.density * static_cast<double>(tileWavelets(destination)) * elementCycles(wafer, pe::Opcode::Copy);
  if (isChained) {
    const double ownTile =
        wafer.fabricSetupCycles + movement.density * static_cast<double>(tileWavelets(source)) * wafer.cyclesPerWavelet;
    if (!isFirst) cost.blockingCycles = std::min(cost.blockingCycles, ownTile);
    cost.flightCycles = 0;
  } else if (loop != nullptr && !isFirst && movement.async) {
    // The PEs that lie farther have started later, by just this much.
    cost.flightCycles = 0;
  } else if (ownersAxis && loop != nullptr && !isFirst && !isLast) {
    // The next owner is a neighbour, and starts while this slice is still on its way to the far end. An owner with less
    // work than the fullest PE starts early enough to hide the ramps too.
    cost.flightCycles = -stageCycles(wafer) * (1 - fullestPart(*loop, *ownersAxis));
  }
  return cost;
}

}  // namespace waferloom
