#pragma once

#include "simulator/cycle/machine.h"

namespace waferloom::cycle {

/// One cycle of one lane: it passes a wavelet on if there is one, and room for it on every output.
///
/// A lane that cannot is woken by whoever changes that: the sender of the wavelet, or the reader of the full queue.
inline void stepLane(Machine& machine, Band& band, Actor id, Cycle now) {
  Lane& lane = machine.lanes[id];
  if (lane.input == kNoQueue) return;
  Queue* const queues = machine.queues.data();
  Queue& input = queues[lane.input];
  if (!input.hasWavelet(now)) return;
  if (lane.readyAt > now) return band.lanes.wake(id, lane.readyAt, now);
  for (unsigned to = lane.to; to != 0; to &= to - 1)
    if (!queues[lane.outputs[std::countr_zero(to)]].hasRoom(now)) return;

  if (input.isFull())
    lane.from == pe::Ramp ? band.cores.wake(input.producer, now + 1, now)
                          : band.wakeNeighbor(input.producer, now + 1, now);
  const Queue::Wavelet wavelet = input.pop(now);
  Cycle lastDeparture = now;
  for (unsigned to = lane.to; to != 0; to &= to - 1) {
    const int direction = std::countr_zero(to);
    Queue& output = queues[lane.outputs[direction]];
    const Cycle departure = machine.links[direction][lane.node].reserve(wavelet.arrival, now);
    lastDeparture = std::max(lastDeparture, departure);
    if (direction == pe::Ramp) {
      output.push(wavelet.bits, departure + machine.rampCycles);
      band.cores.wake(output.consumer, departure + machine.rampCycles, now);
    } else {
      output.push(wavelet.bits, departure + machine.hopCycles);
      band.wakeNeighbor(output.consumer, departure + machine.hopCycles, now);
    }
  }
  lane.readyAt = lastDeparture + 1;
  if (--lane.waveletsLeft == 0) [[unlikely]] {
    machine.enterStep(id, machine.laneRoutes[id].step + 1);
    if (lane.input == kNoQueue) return;
  }
  if (queues[lane.input].hasWavelet(now)) band.lanes.wake(id, lane.readyAt, now);
}

}  // namespace waferloom::cycle
