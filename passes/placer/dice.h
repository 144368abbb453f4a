#pragma once

#include <cmath>
#include <iterator>

#include "support/random.h"

namespace waferloom::placer {

/// A seeded sequence of draws, the same with any standard library.
class Dice {
 public:
  explicit Dice(uint64_t key) : key_(key) {}

  uint64_t bits() { return random::bits(key_, position_++); }
  /// From 0 to `count - 1`.
  int below(int64_t count) { return static_cast<int>((bits() >> 32U) * static_cast<uint64_t>(count) >> 32U); }
  double uniform() { return random::uniform(key_, position_++); }
  bool chance(double probability) { return uniform() < probability; }
  int sign() { return chance(0.5) ? 1 : -1; }
  /// Every order of magnitude between the two is equally likely.
  double scale(double low, double high) { return low * std::pow(high / low, uniform()); }
  /// From 1 to `most`, and mostly small.
  int step(int most) { return std::min(most, static_cast<int>(scale(1, most + 1))); }
  const auto& among(const auto& choices) { return choices[below(std::ssize(choices))]; }

 private:
  uint64_t key_;
  uint64_t position_ = 0;
};

}  // namespace waferloom::placer
