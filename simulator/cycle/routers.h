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
  /// Takes over the rest of the core's current run, if the core is ready for that. The last element is left to the
  /// core, which then moves on.
  static bool open(Machine& machine, Lane& lane, Cycle now) {
    const Queue& queue = machine.queue(lane.outputs[pe::Ramp]);
    if (!queue.isEmpty() || !machine.hasLoneMicrothread(queue.consumer)) return false;
    Core& core = machine.cores[queue.consumer];
    Microthread& thread = core.firstRunning();
    Cursor& destination = thread.operands[0];
    const Cycle firstLanding = std::max<Cycle>(lane.readyAt, now) + machine.rampCycles;
    if (!thread.isPlainReceive || thread.operands[1].queue != &queue || destination.elementsLeft < 2 ||
        std::cmp_greater(thread.readyAt, firstLanding) || core.datapathFreeAt > ticksAt(firstLanding))
      return false;
    lane.deliveriesLeft = std::exchange(destination.elementsLeft, 1) - 1;
    lane.deliveryStrideBytes = destination.strideBytes;
    lane.deliveryAddress = destination.address;
    destination.address += int64_t{lane.deliveriesLeft} * destination.strideBytes;
    thread.elementsLeft -= lane.deliveriesLeft;
    core.computeTicks += Ticks{lane.deliveriesLeft} * thread.ticksPerElement;
    return true;
  }

  Delivery(Machine& machine, Lane& lane)
      : machine_(machine), lane_(lane), link_(machine.links[pe::Ramp][lane.node]), address_(lane.deliveryAddress) {
    prefetchBeyond(address_);
  }

  uint32_t capacity() const { return lane_.deliveriesLeft; }

  Cycle send(uint32_t bits, Cycle arrival, Cycle cycle) {
    *at<float>(std::exchange(address_, address_ + lane_.deliveryStrideBytes)) = std::bit_cast<float>(bits);
    return lastDeparture_ = link_.reserve(cycle, arrival);
  }

  void close(uint32_t wavelets) const {
    link_.wavelets += wavelets;
    lane_.deliveryAddress = address_;
    lane_.deliveriesLeft -= wavelets;
    if (lane_.deliveriesLeft > 0) return;
    Core& core = machine_.cores[machine_.queue(lane_.outputs[pe::Ramp]).consumer];
    core.firstRunning().readyAt = lastDeparture_ + machine_.rampCycles + 1;
    core.datapathFreeAt = ticksAt(lastDeparture_ + machine_.rampCycles) + core.firstRunning().ticksPerElement;
  }

 private:
  Machine& machine_;
  Lane& lane_;
  Link& link_;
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
  if (cycle > horizon) {
    band.lanes.wakeIfKnown(id, cycle, now);
    return;
  }

  // Word of the room travels back over the link.
  const Cycle creditCycles = lane.from == pe::Ramp ? 1 : machine.hopCycles;
  band.notify(queue.producer, lane.from == pe::Ramp, cycle + creditCycles, now, [&] { return queue.isFull(); });
  for (const LaneOutput& output : outputs) output.wakeConsumer(band, cycle, now);
  const uint32_t most = std::min({lane.waveletsLeft, deliveries.capacity()...});
  uint32_t wavelets = 0;
  do {
    const uint32_t bits = input.pop(cycle + creditCycles);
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
    const int direction = __builtin_ctz(to);
    prefetch(machine.links[direction][lane.node]);
    if (direction == pe::Ramp && lane.deliveriesLeft > 0) {
      prefetch(*at<float>(lane.deliveryAddress), 4 * sizeof(float));
      return;
    }
    prefetch(machine.queue(lane.outputs[direction]), kUsualQueueBytes);
  }
}

/// With the number of outputs a constant, their loops unroll.
template <size_t kFanOut = 1>
void stepLane(Machine& machine, Band& band, Actor id, Cycle now) {
  Lane& lane = machine.lanes[id];
  if (lane.fanOut != kFanOut) {
    if constexpr (kFanOut < pe::kDirections.size()) stepLane<kFanOut + 1>(machine, band, id, now);
    return;
  }
  if (machine.queue(lane.input).isEmpty()) return;
  if ((lane.to & bitOf(pe::Ramp)) && (lane.deliveriesLeft > 0 || Delivery::open(machine, lane, now)))
    return forwardWavelets<kFanOut - 1>(machine, band, id, now, Delivery(machine, lane));
  forwardWavelets<kFanOut>(machine, band, id, now);
}

}  // namespace waferloom::cycle
