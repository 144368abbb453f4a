#include "passes/cost/estimate.h"

#include <algorithm>
#include <deque>

#include "ir/program/timing.h"
#include "passes/cost/cycles.h"

namespace waferloom {
namespace {

/// If a layout deals out just this dimension along an axis, keeps only the PEs that hold `range`, and returns it.
std::optional<int> narrowToOwners(Layout& layout, int dim, int64_t extent, Interval range) {
  for (const int axis : kAxes) {
    if (layout.axes[axis] != AxisLayout{{dim}}) continue;
    const int64_t pes = layout.rectangle.size[axis];
    const auto ownerOf = [&](int64_t index) { return ((index + 1) * pes - 1) / extent; };
    layout.rectangle.origin[axis] += ownerOf(range.begin);
    layout.rectangle.size[axis] = ownerOf(range.end - 1) - ownerOf(range.begin) + 1;
    return axis;
  }
  return std::nullopt;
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

/// Two clocks: the PEs run instructions in order, and asynchronous movements run in order beside them.
class Timeline {
 public:
  Timeline(const Program& program, const Wafer& wafer, std::optional<ReduceAlgorithm> algorithm)
      : program_(program), wafer_(wafer), algorithm_(algorithm) {}

  Estimate finish() && {
    advance(program_.body, 0);
    return std::move(estimate_);
  }

 private:
  void advance(const Sequence& sequence, int64_t iteration) {
    for (const Instruction& instruction : sequence)
      std::visit([&](const auto& action) { this->advance(action, instruction.origin, iteration); }, instruction.action);
  }

  void spend(double cycles, double& category) {
    estimate_.cycles += cycles;
    category += cycles;
  }

  double& categoryOf(const Movement& movement) {
    const bool usesPorts = movement.kind == MovementKind::Stream || movement.kind == MovementKind::Spill;
    return usesPorts ? estimate_.portCycles : estimate_.collectiveCycles;
  }

  void advance(const Kernel& kernel, const Origin& origin, int64_t iteration) {
    Computation work = kernel.computation;
    work.extents = kernel.extentsOfSlice(iteration);
    const double cycles = kernel.placement ? kernelCycles(wafer_, work, *kernel.placement)
                                           : offWaferCycles(wafer_, program_, kernel, iteration);
    estimate_.instructionCycles[origin.index] += cycles;
    spend(cycles, kernel.placement ? estimate_.computeCycles : estimate_.offWaferCycles);
  }

  double sliceCycles(BufferType source, BufferType destination, int dim, Interval range) const {
    const int64_t extent = source.shape[dim];
    const std::optional<int> ownersAxis =
        source.layout && destination.layout ? narrowToOwners(*source.layout, dim, extent, range) : std::nullopt;
    source.shape[dim] = destination.shape[dim] = range.size();
    source.window = destination.window = std::nullopt;
    const MovementCost cost = movementCost(wafer_, source, destination, algorithm_);
    if (!ownersAxis || loop_ == nullptr || range.begin == 0 || range.end == extent) return cost.total();
    // The next owner is a neighbour, and starts while this slice is still on its way to the far end. An owner with less
    // work than the fullest PE starts early enough to hide the ramps too.
    return cost.total() - cost.flightCycles - stageCycles(wafer_) * (1 - fullestPart(*loop_, *ownersAxis));
  }

  void advance(const Movement& movement, const Origin& origin, int64_t iteration) {
    const BufferType& source = program_.buffers[movement.source].type;
    const BufferType& destination = program_.buffers[movement.destination].type;
    const Interval range = movement.slice ? movement.slice->range(source.shape, iteration) : Interval{0, 1};
    if (range.empty()) return;
    const double cycles = movement.slice ? sliceCycles(source, destination, movement.slice->dim, range)
                                         : movementCost(wafer_, source, destination, algorithm_).total();
    estimate_.instructionCycles[origin.index] += cycles;
    // Streams and spills share the ports. Contention between them and collectives is not modelled.
    const bool queues = movement.async || !source.layout || !destination.layout;
    if (!queues) {
      spend(cycles, categoryOf(movement));
      return;
    }
    transfersEnd_ = std::max(transfersEnd_, estimate_.cycles) + cycles;
    if (!movement.async) {
      spend(transfersEnd_ - estimate_.cycles, categoryOf(movement));
      return;
    }
    arrivals_[movement.destination].emplace_back(transfersEnd_, &movement);
  }

  void advance(const Wait& wait, const Origin& /*origin*/, int64_t /*iteration*/) {
    const auto [arrival, movement] = arrivals_[wait.buffer].front();
    arrivals_[wait.buffer].pop_front();
    spend(std::max(0.0, arrival - estimate_.cycles), categoryOf(*movement));
  }

  void advance(const Loop& loop, const Origin& /*origin*/, int64_t /*iteration*/) {
    loop_ = &loop;
    for (int64_t iteration = 0; iteration < loop.count; ++iteration) advance(loop.body, iteration);
    loop_ = nullptr;
  }

  /// The slowest region sets the time.
  void advance(const Parallel& parallel, const Origin& /*origin*/, int64_t /*iteration*/) {
    Estimate slowest;
    for (const Sequence& region : parallel.regions) {
      Timeline timeline(program_, wafer_, algorithm_);
      timeline.advance(region, 0);
      estimate_.instructionCycles.merge(timeline.estimate_.instructionCycles);
      if (timeline.estimate_.cycles > slowest.cycles) slowest = timeline.estimate_;
    }
    estimate_.append(slowest);
  }

  const Program& program_;
  const Wafer& wafer_;
  std::optional<ReduceAlgorithm> algorithm_;
  Estimate estimate_;
  const Loop* loop_ = nullptr;
  double transfersEnd_ = 0;
  std::unordered_map<BufferId, std::deque<std::pair<double, const Movement*>>> arrivals_;
};

}  // namespace

void Estimate::append(const Estimate& later, int64_t runs) {
  for (const auto part : {&Estimate::cycles, &Estimate::computeCycles, &Estimate::collectiveCycles,
                          &Estimate::portCycles, &Estimate::offWaferCycles})
    this->*part += static_cast<double>(runs) * later.*part;
}

Estimate estimate(const Program& program, const Wafer& wafer, std::optional<ReduceAlgorithm> algorithm) {
  return Timeline(program, wafer, algorithm).finish();
}

}  // namespace waferloom
