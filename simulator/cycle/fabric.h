// The parts that wavelets pass through.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

namespace waferloom::cycle {

using Cycle = int64_t;
/// A queue keeps a cycle in 31 bits.
inline constexpr Cycle kLastCycle = (Cycle{1} << 31) - 1;

/// Fractions of a cycle, in which rates such as 1.125 cycles a wavelet add up exactly.
using Ticks = int64_t;
inline constexpr int kTickBits = 16;
constexpr Ticks ticksAt(Cycle cycle) { return cycle << kTickBits; }
constexpr Cycle cycleAt(Ticks ticks) { return ticks >> kTickBits; }
constexpr Cycle firstCycleFrom(Ticks ticks) { return cycleAt(ticks + ticksAt(1) - 1); }

/// An index into the lanes or into the cores.
using Actor = uint32_t;

/// The wavelets of one colour that are on a link or in the buffer at its end.
///
/// A wavelet, or the room that one leaves, is stamped with the cycle from which the other side may see it, and that is
/// always a later one. So within a cycle the two sides can run in either order, or at once, with the same result.
class Queue {
 public:
  struct Wavelet {
    uint32_t bits;
    Cycle arrival;
  };

  /// `slots` must hold `kRoom`.
  Queue(uint64_t* slots, int64_t capacity) : slots_(slots), capacity_(capacity) {}
  static constexpr uint64_t kRoom = uint64_t{1} << 63;

  bool hasWavelet(Cycle now) const { return stampOf(load(head_)) <= now; }
  bool hasRoom(Cycle now) const { return stampOf(load(tail_) ^ kRoom) <= now; }
  /// Counting the wavelets that are still on their way.
  bool isFull() const { return !(load((head_ == 0 ? capacity_ : head_) - 1) & kRoom); }
  bool isEmpty() const { return load(head_) & kRoom; }
  int capacity() const { return capacity_; }

  void push(uint32_t bits, Cycle arrival) { storeAndAdvance(tail_, stamp(arrival) | bits); }
  Wavelet pop(Cycle now) {
    const uint64_t slot = load(head_);
    storeAndAdvance(head_, stamp(now + 1) | kRoom);
    return {static_cast<uint32_t>(slot), stampOf(slot)};
  }

  Actor producer = 0;
  Actor consumer = 0;

 private:
  static uint64_t stamp(Cycle cycle) { return static_cast<uint64_t>(cycle) << 32U; }
  static Cycle stampOf(uint64_t slot) { return static_cast<Cycle>(slot >> 32U); }
  uint64_t load(int index) const { return std::atomic_ref(slots_[index]).load(std::memory_order_relaxed); }
  void storeAndAdvance(uint16_t& index, uint64_t slot) {
    const int current = index;
    index = current + 1 == capacity_ ? 0 : current + 1;
    std::atomic_ref(slots_[current]).store(slot, std::memory_order_relaxed);
  }

  uint64_t* slots_;
  uint16_t capacity_;
  uint16_t head_ = 0;
  uint16_t tail_ = 0;
};

/// One direction of a wire. Colours get it in the order in which they ask, one wavelet at a time, so they take turns.
struct Link {
  Ticks freeAt = 0;
  uint32_t ticksPerWavelet = 0;
  uint32_t wavelets = 0;
  int64_t waitingCycles = 0;

  /// Returns the cycle in which a wavelet leaves that has been there since `ready`.
  Cycle reserve(Cycle ready, Cycle now) {
    const Ticks start = std::max(freeAt, ticksAt(now));
    freeAt = start + ticksPerWavelet;
    ++wavelets;
    waitingCycles += cycleAt(start) - ready;
    return cycleAt(start);
  }
};

}  // namespace waferloom::cycle
