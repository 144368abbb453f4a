#pragma once

#include <bit>
#include <optional>
#include <queue>
#include <vector>

#include "simulator/cycle/fabric.h"
#include "support/arithmetic.h"

namespace waferloom::cycle {

/// Which of a range of actors to look at in which cycle. An actor that nothing wakes costs nothing.
///
/// The next cycles are a wheel of bit sets, so that waking twice is waking once and actors run in the order in which
/// they lie in memory. Later cycles wait in a heap.
class Agenda {
 public:
  Agenda(Actor first, Actor end)
      : first_(first),
        count_(end - first),
        wordCount_(ceilDiv(count_, kWordBits)),
        summaryCount_(ceilDiv(wordCount_, kWordBits)),
        words_(wordCount_ * kWheelCycles),
        summaries_(summaryCount_ * kWheelCycles) {}

  bool owns(Actor actor) const { return actor - first_ < count_; }

  /// `cycle` must be later than `now`.
  void wake(Actor actor, Cycle cycle, Cycle now) {
    if (cycle - now >= kWheelCycles) [[unlikely]] {
      wakeMuchLater(actor, cycle);
      return;
    }
    mark(actor - first_, cycle & (kWheelCycles - 1));
  }

  void wakeIfKnown(Actor actor, Cycle cycle, Cycle now) {
    if (cycle <= kLastCycle) wake(actor, cycle, now);
  }

  /// Takes the actors that are due off the agenda, in ascending order.
  void takeDue(Cycle now, std::vector<Actor>& due) {
    due.clear();
    const int64_t turn = now & (kWheelCycles - 1);
    for (; !later_.empty() && later_.top().first == now; later_.pop()) mark(later_.top().second - first_, turn);
    if (!(busyTurns_ >> turn & 1U)) return;
    busyTurns_ &= ~(uint32_t{1} << turn);
    for (int64_t summary = 0; summary < summaryCount_; ++summary)
      forEachBit(summaries_[turn * summaryCount_ + summary], summary, [&](int64_t word) {
        forEachBit(words_[turn * wordCount_ + word], word, [&](int64_t index) { due.push_back(first_ + index); });
      });
  }

  /// The first cycle after `now` in which anything is due.
  std::optional<Cycle> next(Cycle now) const {
    std::optional<Cycle> first;
    if (busyTurns_ != 0)
      first = now + 1 + std::countr_zero(std::rotr(busyTurns_, static_cast<int>((now + 1) & (kWheelCycles - 1))));
    if (!later_.empty()) first = std::min(first.value_or(later_.top().first), later_.top().first);
    return first;
  }

 private:
  static constexpr int64_t kWheelCycles = 32;
  static constexpr uint32_t kWordBits = 64;

  [[gnu::noinline]] void wakeMuchLater(Actor actor, Cycle cycle) { later_.emplace(cycle, actor); }

  void mark(uint32_t index, int64_t turn) {
    const uint32_t wordIndex = index / kWordBits;
    uint64_t& word = words_[turn * wordCount_ + wordIndex];
    if (word == 0) {
      summaries_[turn * summaryCount_ + wordIndex / kWordBits] |= uint64_t{1} << wordIndex % kWordBits;
      busyTurns_ |= uint32_t{1} << turn;
    }
    word |= uint64_t{1} << index % kWordBits;
  }

  /// Clears the word.
  template <typename Visit>
  static void forEachBit(uint64_t& word, int64_t wordIndex, const Visit& visit) {
    for (uint64_t bits = std::exchange(word, 0); bits != 0; bits &= bits - 1)
      visit(wordIndex * kWordBits + std::countr_zero(bits));
  }

  Actor first_;
  uint32_t count_;
  int64_t wordCount_;
  int64_t summaryCount_;
  std::vector<uint64_t> words_;
  /// One bit for each word that is not zero.
  std::vector<uint64_t> summaries_;
  uint32_t busyTurns_ = 0;
  std::priority_queue<std::pair<Cycle, Actor>, std::vector<std::pair<Cycle, Actor>>, std::greater<>> later_;
};

}  // namespace waferloom::cycle
