// The parts that wavelets pass through.
#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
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
/// A wavelet, or the room that one leaves, is stamped with the cycle from which the other side may use it, and that is
/// always a later one. So the two sides can run in either order, or at once, with the same result.
class alignas(uint64_t) Queue {
  static constexpr uint64_t kRoom = uint64_t{1} << 63;

  /// One side's place in the ring. It is a copy, so that a loop can keep it in registers; `close` puts it back.
  template <uint16_t Queue::* kIndex>
  class End {
   public:
    End() = default;
    explicit End(Queue& queue) : queue_(&queue), index_(queue.*kIndex) {}
    void close() const { queue_->*kIndex = index_; }

   protected:
    uint64_t peek() const { return queue_->load(index_); }
    void replace(uint64_t slot) {
      queue_->slotAt(index_).store(slot, std::memory_order_relaxed);
      index_ = index_ == queue_->last_ ? 0 : index_ + 1;
    }

   private:
    Queue* queue_ = nullptr;
    size_t index_ = 0;
  };

  static uint64_t stamp(Cycle cycle) { return static_cast<uint64_t>(cycle) << 32U; }
  static Cycle stampOf(uint64_t slot) { return static_cast<Cycle>(slot >> 32U); }
  std::atomic_ref<uint64_t> slotAt(size_t index) const {
    return std::atomic_ref(*std::bit_cast<uint64_t*>(std::bit_cast<uintptr_t>(this + 1) + index * sizeof(uint64_t)));
  }
  uint64_t load(size_t index) const { return slotAt(index).load(std::memory_order_relaxed); }

  uint16_t last_;
  uint16_t head_ = 0;
  uint16_t tail_ = 0;

 public:
  /// The slots follow the object in memory, which must have this many 64-bit words for both.
  static constexpr int64_t wordsFor(int64_t capacity) { return int64_t{sizeof(Queue) / sizeof(uint64_t)} + capacity; }
  explicit Queue(int64_t capacity) : last_(capacity - 1) {
    for (int64_t index = 0; index < capacity; ++index) slotAt(index).store(kRoom, std::memory_order_relaxed);
  }

  // `readyAt` is beyond `kLastCycle` until the other side has acted.
  struct Reader : End<&Queue::head_> {
    using End::End;
    Cycle readyAt() const { return stampOf(peek()); }
    uint32_t pop(Cycle roomAt) {
      const auto bits = static_cast<uint32_t>(peek());
      replace(stamp(roomAt) | kRoom);
      return bits;
    }
  };
  struct Writer : End<&Queue::tail_> {
    using End::End;
    Cycle readyAt() const { return stampOf(peek() ^ kRoom); }
    void push(uint32_t bits, Cycle arrival) { replace(stamp(arrival) | bits); }
  };

  /// Both count the wavelets that are still on their way.
  bool isEmpty() const { return load(head_) & kRoom; }
  bool isFull() const { return !(load(tail_) & kRoom); }

  Actor producer = 0;
  Actor consumer = 0;
};

/// One direction of a wire. Colours get it in the order in which they ask, one wavelet at a time, so they take turns.
struct Link {
  Ticks freeAt = 0;
  uint32_t ticksPerWavelet = 0;
  uint32_t wavelets = 0;
  int64_t waitingCycles = 0;

  /// Returns the cycle in which a wavelet leaves that asks in `cycle`, and has been there since `arrival`.
  Cycle reserve(Cycle cycle, Cycle arrival) {
    const Ticks start = std::max(freeAt, ticksAt(cycle));
    freeAt = start + ticksPerWavelet;
    if (cycleAt(start) != arrival) waitingCycles += cycleAt(start) - arrival;
    return cycleAt(start);
  }
};

}  // namespace waferloom::cycle
