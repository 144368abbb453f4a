// Vector instructions, element by element.
#pragma once

#include <cmath>
#include <cstring>

#include "ir/program/box.h"
#include "simulator/cycle/machine.h"

namespace waferloom::cycle {

inline void enterNextRun(Microthread& thread, size_t operand) {
  auto& [run, bufferAddress] = thread.runs[operand];
  Cursor& cursor = thread.operands[operand];
  cursor.address = bufferAddress + run->begin * thread.elementBytes;
  cursor.strideBytes = static_cast<int32_t>(run->step * thread.elementBytes);
  cursor.elementsLeft = run->size();
  ++run;
}

inline std::byte* nextElement(Microthread& thread, size_t operand) {
  Cursor& cursor = thread.operands[operand];
  if (cursor.elementsLeft == 0) [[unlikely]]
    enterNextRun(thread, operand);
  --cursor.elementsLeft;
  prefetchBeyond(cursor.address);
  return at<std::byte>(std::exchange(cursor.address, cursor.address + cursor.strideBytes));
}

/// A narrow element is the low bits of its wavelet.
inline void copyElement(void* destination, const void* source, int bytes) {
  bytes == sizeof(uint32_t) ? std::memcpy(destination, source, sizeof(uint32_t))
                            : std::memcpy(destination, source, bytes);
}

using SourceBits = std::array<uint32_t, Microthread::kOperands - 1>;

template <typename Number, typename Bits>
uint32_t calculate(pe::Opcode opcode, const SourceBits& sources) {
  const auto source = [&](int index) -> float { return std::bit_cast<Number>(static_cast<Bits>(sources[index])); };
  const auto rounded = [](float result) { return std::bit_cast<Bits>(static_cast<Number>(result)); };
  switch (opcode) {
    case pe::Opcode::Add:
      return rounded(source(0) + source(1));
    case pe::Opcode::Multiply:
      return rounded(source(0) * source(1));
    case pe::Opcode::Max:
      return source(0) > source(1) || std::isnan(source(0)) ? sources[0] : sources[1];
    default:
      return rounded(source(0) * source(1) + source(2));
  }
}

/// Copies two positions of a 16-bit buffer to or from one wavelet.
template <typename Receive, typename Send>
void runPair(Microthread& thread, const FloatFormat& format, const Receive& receive, const Send& send) {
  const auto read = [&] {
    float value = 0;
    std::memcpy(&value, nextElement(thread, 1), sizeof(value));
    return uint32_t{format.encode(value)};
  };
  uint32_t bits = 0;
  if (Queue* queue = thread.operands[1].queue) {
    bits = receive(*queue);
  } else {
    bits = read();
    bits |= read() << 16U;
  }
  if (Queue* queue = thread.operands[0].queue) return send(*queue, bits);
  for (const uint32_t half : {bits, bits >> 16U}) {
    const float value = format.decode(static_cast<uint16_t>(half));
    std::memcpy(nextElement(thread, 0), &value, sizeof(value));
  }
}

/// Works out the next element. `receive` takes a wavelet from a queue, and `send` puts one into it.
template <typename Receive, typename Send>
void runElement(Microthread& thread, const Receive& receive, const Send& send) {
  if (const std::optional<FloatFormat> halves = halvesOf(thread.scalar)) [[unlikely]]
    return runPair(thread, *halves, receive, send);
  const auto read = [&](size_t operand) {
    if (Queue* queue = thread.operands[operand].queue) return receive(*queue);
    uint32_t bits = 0;
    copyElement(&bits, nextElement(thread, operand), thread.elementBytes);
    return bits;
  };
  uint32_t result = read(1);
  if (thread.opcode != pe::Opcode::Copy) {
    const SourceBits sources = {result, read(2), thread.sourceCount > 2 ? read(3) : 0};
    result = thread.elementBytes == sizeof(float) ? calculate<float, uint32_t>(thread.opcode, sources)
                                                  : calculate<_Float16, uint16_t>(thread.opcode, sources);
  }
  if (Queue* queue = thread.operands[0].queue) return send(*queue, result);
  copyElement(nextElement(thread, 0), &result, thread.elementBytes);
}

/// The first cycle in which the next element's wavelets are there, its result has room and the datapath is free.
inline Cycle nextElementAt(const Microthread& thread, const Core& core) {
  Cycle cycle = std::max<Cycle>(thread.readyAt, cycleAt(core.datapathFreeAt));
  if (Queue* output = thread.operands[0].queue) cycle = std::max(cycle, Queue::Writer(*output).readyAt());
  for (size_t source = 1; source <= thread.sourceCount; ++source)
    if (Queue* input = thread.operands[source].queue) cycle = std::max(cycle, Queue::Reader(*input).readyAt());
  return cycle;
}

/// Runs a microthread, one element in a cycle. Returns whether it has ended.
///
/// One that has the core to itself until it ends cannot be disturbed, so it need not wait for the clock, and goes as
/// far as its queues allow.
inline bool stepMicrothread(Machine& machine, Band& band, Actor id, Microthread& thread, Cycle now, bool isAlone) {
  Core& core = machine.cores[id];
  do {
    const Cycle cycle = std::max(now, nextElementAt(thread, core));
    if (cycle > (isAlone ? kLastCycle : now)) {
      band.cores.wakeIfKnown(id, cycle, now);
      return false;
    }
    core.datapathFreeAt = std::max(core.datapathFreeAt, ticksAt(cycle)) + thread.ticksPerElement;
    if (core.computingUntil > ticksAt(cycle)) core.computingUntil += thread.ticksPerElement;
    core.computeTicks += thread.ticksPerElement;

    // The element takes this cycle, so its result is at the foot of the ramp in the next.
    thread.readyAt = cycle + 1;
    const auto receive = [&](Queue& queue) {
      if (queue.isFull()) band.lanes.wake(queue.producer, cycle + 1, now);
      Queue::Reader input(queue);
      const uint32_t bits = input.pop(cycle + 1);
      input.close();
      return bits;
    };
    const auto send = [&](Queue& queue, uint32_t bits) {
      const Cycle departure = thread.readyAt = core.rampUp.reserve(cycle + 1, cycle + 1);
      ++core.rampUp.wavelets;
      if (queue.isEmpty()) band.lanes.wake(queue.consumer, departure + machine.rampCycles, now);
      Queue::Writer output(queue);
      output.push(bits, departure + machine.rampCycles);
      output.close();
    };
    runElement(thread, receive, send);
  } while (--thread.elementsLeft > 0);
  return true;
}

}  // namespace waferloom::cycle
