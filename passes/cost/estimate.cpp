#include "passes/cost/estimate.h"

#include <algorithm>
#include <deque>

#include "passes/cost/cycles.h"

namespace waferloom {
namespace {

/// Two clocks: the PEs run instructions in order, and asynchronous movements run in order beside them.
class Timeline {
 public:
  Timeline(const Program& program, const Wafer& wafer) : program_(program), wafer_(wafer) {}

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
    if (kernel.slice) work.extents[kernel.slice->dim] = kernel.slice->range(work.extents, iteration).size();
    const double cycles =
        kernel.placement ? kernelCycles(wafer_, work, *kernel.placement) : offWaferCycles(kernel, work);
    estimate_.instructionCycles[origin.index] += cycles;
    spend(cycles, kernel.placement ? estimate_.computeCycles : estimate_.offWaferCycles);
  }

  /// Beside external memory, a kernel is bound by the bytes that it reads and writes.
  double offWaferCycles(const Kernel& kernel, const Computation& work) const {
    const std::vector<BufferId> operands = kernel.operands();
    const std::vector<Dims> subscripts = work.einsum.subscripts();
    int64_t bytes = 0;
    for (size_t i = 0; i < operands.size(); ++i)
      if (const Buffer& buffer = program_.buffers[operands[i]]; buffer.storage != Storage::Iota)
        bytes += elementCount(extentsOf(work.extents, subscripts[i])) * byteSize(buffer.type.element);
    return static_cast<double>(bytes) / wafer_.externalMemoryBytesPerSecond * wafer_.clockHz;
  }

  void advance(const Movement& movement, const Origin& origin, int64_t iteration) {
    BufferType source = program_.buffers[movement.source].type;
    BufferType destination = program_.buffers[movement.destination].type;
    if (const std::optional<Slice>& slice = movement.slice) {
      const Interval range = slice->range(source.shape, iteration);
      if (range.empty()) return;
      source.shape[slice->dim] = destination.shape[slice->dim] = range.size();
      source.window = destination.window = std::nullopt;
    }
    const double cycles = movementCycles(wafer_, source, destination);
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
    for (int64_t iteration = 0; iteration < loop.count; ++iteration) advance(loop.body, iteration);
  }

  /// The slowest region sets the time.
  void advance(const Parallel& parallel, const Origin& /*origin*/, int64_t /*iteration*/) {
    Estimate slowest;
    for (const Sequence& region : parallel.regions) {
      Timeline timeline(program_, wafer_);
      timeline.advance(region, 0);
      estimate_.instructionCycles.merge(timeline.estimate_.instructionCycles);
      if (timeline.estimate_.cycles > slowest.cycles) slowest = timeline.estimate_;
    }
    estimate_.append(slowest);
  }

  const Program& program_;
  const Wafer& wafer_;
  Estimate estimate_;
  double transfersEnd_ = 0;
  std::unordered_map<BufferId, std::deque<std::pair<double, const Movement*>>> arrivals_;
};

}  // namespace

void Estimate::append(const Estimate& later) {
  cycles += later.cycles;
  computeCycles += later.computeCycles;
  collectiveCycles += later.collectiveCycles;
  portCycles += later.portCycles;
  offWaferCycles += later.offWaferCycles;
}

Estimate estimate(const Program& program, const Wafer& wafer) { return Timeline(program, wafer).finish(); }

}  // namespace waferloom
