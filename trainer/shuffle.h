#pragma once

#include <cstdint>
#include <random>
#include <unordered_map>

namespace waferloom {

/// The permutation that `torch.randperm` draws from a seed, item by item. Its memory grows with the items that have
/// been drawn, not with their count, so a run that reads a small part of a vast data set stays small.
class Shuffle {
 public:
  Shuffle(int64_t count, uint32_t seed) : count_(count), generator_(seed) {}

  int64_t drawn() const { return drawn_; }

  int64_t next() {
    const int64_t other = drawn_ + static_cast<int64_t>(generator_() % static_cast<uint64_t>(count_ - drawn_));
    const int64_t displaced = take(drawn_);
    if (other == drawn_++) return displaced;
    const int64_t item = take(other);
    moved_[other] = displaced;
    return item;
  }

 private:
  int64_t take(int64_t place) {
    const auto entry = moved_.extract(place);
    return entry ? entry.mapped() : place;
  }

  int64_t count_;
  std::mt19937 generator_;
  int64_t drawn_ = 0;
  /// The items that are not at their own place.
  std::unordered_map<int64_t, int64_t> moved_;
};

}  // namespace waferloom
