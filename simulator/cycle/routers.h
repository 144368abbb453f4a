#pragma once

#include "ir/program/box.h"
#include "simulator/cycle/machine.h"

namespace waferloom::cycle {

/// One output of a lane, while that forwards wavelets.
class LaneOutput {
 public:
  LaneOutput() = default;
  LaneOutput(Machine& machine, const Lane& lane, int direction)
      : queue_(&machine.queue(lane.outputs[direction])),
        writer_(*queue_),
        link_(&machine.links[direction][lane.node]),
        isRamp_(direction == pe::Ramp),
        latency_(isRamp_ ? machine.rampCycles : machine.hopCycles) {}

  Cycle roomAt() const { return writer_.readyAt(); }

  /// Before the first `send`, which is in `cycle`.
  void wakeConsumer(Band& band, Cycle cycle, Cycle now) const {
    band.notify(queue_->consumer, isRamp_, cycle + latency_, now, [&] { return queue_->isEmpty(); });
  }

  /// Returns the cycle in which the wavelet leaves.
  Cycle send(uint32_t bits, Cycle arrival, Cycle cycle) {
    const Cycle departure = link_->reserve(cycle, arrival);
    writer_.push(bits, departure + latency_);
    return departure;
  }

  void close(uint32_t wavelets) const {
    writer_.close();
    link_->wavelets += wavelets;
  }

 private:
  Queue* queue_ = nullptr;
  Queue::Writer writer_;
  Link* link_ = nullptr;
  bool isRamp_ = false;
  Cycle latency_ = 0;
};

/// Stands in for the ramp's `LaneOutput` where the core does nothing but wait to store what comes. It would take each
/// wavelet in the cycle in which that lands, so the lane can do it, and the queue never fills. Most wavelets end here.
class Delivery {
 public:
  /// Null unless the core is ready for that. The last element of a run is left to the core, which then moves on.
  static Microthread* receiverOf(Machine& machine, const Lane& lane, Cycle now) {
    const Queue& queue = machine.queue(lane.outputs[pe::Ramp]);
    if (!machine.hasLoneMicrothread(queue.consumer)) return nullptr;
    const Core& core = machine.cores[queue.consumer];
    Microthread& thread = core.microthreads[std::countr_zero(core.running)];
    const Cycle firstLanding = std::max<Cycle>(lane.readyAt, now) + machine.rampCycles;
    const bool isReady = thread.isPlainReceive && thread.operands[1].queue == &queue && queue.isEmpty() &&
                         thread.operands[0].elementsLeft > 1 && thread.readyAt <= firstLanding &&
                         core.datapathFreeAt <= ticksAt(firstLanding);
    return isReady ? &thread : nullptr;
  }

  Delivery(Machine& machine, const Lane& lane, Microthread& thread)
      : core_(machine.cores[thread.operands[1].queue->consumer]),
        thread_(thread),
        link_(machine.links[pe::Ramp][lane.node]),
        rampCycles_(machine.rampCycles),
        address_(thread.operands[0].address) {
    // The host cannot foresee thousands of PEs' stores by itself.
    __builtin_prefetch(at<std::byte>(address_ + 64), 1);
  }

  uint32_t capacity() const { return thread_.operands[0].elementsLeft - 1; }

  Cycle send(uint32_t bits, Cycle arrival, Cycle cycle) {
    *at<float>(std::exchange(address_, address_ + thread_.operands[0].strideBytes)) = std::bit_cast<float>(bits);
    return lastDeparture_ = link_.reserve(cycle, arrival);
  }

  void close(uint32_t wavelets) const {
    link_.wavelets += wavelets;
    thread_.operands[0].address = address_;
    thread_.operands[0].elementsLeft -= wavelets;
    thread_.elementsLeft -= wavelets;
    thread_.readyAt = lastDeparture_ + rampCycles_ + 1;
    core_.datapathFreeAt = ticksAt(lastDeparture_ + rampCycles_) + thread_.ticksPerElement;
    core_.computeTicks += Ticks{wavelets} * thread_.ticksPerElement;
  }

 private:
  Core& core_;
  Microthread& thread_;
  Link& link_;
  Cycle rampCycles_;
  int64_t address_;
  Cycle lastDeparture_ = 0;
};

/// A lane passes one wavelet on in a cycle, if there is room for it on every output. It has `kQueues` outputs, and
/// perhaps one `Delivery`.
template <size_t kQueues, typename... Deliveries>
void forwardWavelets(Machine& machine, Band& band, Actor id, Cycle now, Deliveries... deliveries) {
  Lane& lane = machine.lanes[id];
  Queue& queue = machine.queue(lane.input);
  Queue::Reader input(queue);
  std::array<LaneOutput, kQueues> outputs;
  for (unsigned to = lane.to; LaneOutput& output : outputs)
    output = {machine, lane, __builtin_ctz(std::exchange(to, to & (to - 1)))};

  Cycle readyAt = std::max<Cycle>(lane.readyAt, now);
  Cycle arrival = 0;
  const auto nextStart = [&] {
    arrival = input.readyAt();
    Cycle start = std::max(arrival, readyAt);
    for (const LaneOutput& output : outputs) start = std::max(start, output.roomAt());
    return start;
  };
  const Cycle horizon = lane.isAlone ? kLastCycle : now;
  Cycle cycle = nextStart();
  if (cycle > horizon) return band.lanes.wakeIfKnown(id, cycle, now);

  band.notify(queue.producer, lane.from == pe::Ramp, cycle + 1, now, [&] { return queue.isFull(); });
  for (const LaneOutput& output : outputs) output.wakeConsumer(band, cycle, now);
  const uint32_t most = std::min({lane.waveletsLeft, deliveries.capacity()...});
  uint32_t wavelets = 0;
  do {
    const uint32_t bits = input.pop(cycle);
    const auto sendTo = [&](auto& output) { readyAt = std::max(readyAt, output.send(bits, arrival, cycle) + 1); };
    std::ranges::for_each(outputs, sendTo);
    (sendTo(deliveries), ...);
    cycle = nextStart();
  } while (++wavelets < most && cycle <= horizon);

  input.close();
  for (const LaneOutput& output : outputs) output.close(wavelets);
  (deliveries.close(wavelets), ...);
  lane.readyAt = readyAt;
  lane.waveletsLeft -= wavelets;
  if (lane.waveletsLeft == 0) [[unlikely]] {
    machine.enterStep(id, machine.laneRoutes[id].step + 1);
    cycle = lane.readyAt;
  }
  band.lanes.wakeIfKnown(id, cycle, now);
}

inline void prefetchLinks(const Machine& machine, const Lane& lane) {
  constexpr size_t kUsualQueueBytes = 64;
  prefetch(machine.queue(lane.input), kUsualQueueBytes);
  for (unsigned to = lane.to; to != 0; to &= to - 1) {
    prefetch(machine.queue(lane.outputs[__builtin_ctz(to)]), kUsualQueueBytes);
    prefetch(machine.links[__builtin_ctz(to)][lane.node]);
  }
}

/// With the number of outputs a constant, their loops unroll.
template <size_t kFanOut = 1>
void stepLane(Machine& machine, Band& band, Actor id, Cycle now) {
  const Lane& lane = machine.lanes[id];
  if (lane.fanOut != kFanOut) {
    if constexpr (kFanOut < pe::kDirections.size()) stepLane<kFanOut + 1>(machine, band, id, now);
    return;
  }
  if (machine.queue(lane.input).isEmpty()) return;
  if (Microthread* receiver = lane.to & bitOf(pe::Ramp) ? Delivery::receiverOf(machine, lane, now) : nullptr)
    return forwardWavelets<kFanOut - 1>(machine, band, id, now, Delivery(machine, lane, *receiver));
  forwardWavelets<kFanOut>(machine, band, id, now);
}

}  // namespace waferloom::cycle
