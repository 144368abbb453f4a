// M. E. O'Neill's PCG64 (XSL RR 128/64) and seed sequence, with the constants and the order of draws that NumPy uses.
#include "zoo/data/numpy_random.h"

#include <array>
#include <bit>
#include <optional>
#include <utility>

namespace waferloom::zoo {
namespace {

__extension__ using Uint128 = unsigned __int128;

/// Each use changes its multiplier.
class RunningHash {
 public:
  RunningHash(uint32_t multiplier, uint32_t step) : multiplier_(multiplier), step_(step) {}

  uint32_t operator()(uint32_t value) {
    value ^= multiplier_;
    value *= multiplier_ *= step_;
    return value ^ (value >> 16U);
  }

 private:
  uint32_t multiplier_;
  uint32_t step_;
};

/// The generator's start, and the number of its stream.
std::array<Uint128, 2> expandSeed(uint32_t seed) {
  RunningHash in(0x43b0d7e5, 0x931e8875);
  std::array pool = {in(seed), in(0), in(0), in(0)};
  for (const uint32_t& source : pool)
    for (uint32_t& target : pool) {
      if (&source == &target) continue;
      target = 0xca01f9dd * target - 0x4973f715 * in(source);
      target ^= target >> 16U;
    }
  RunningHash out(0x8b51f9dd, 0x58f38ded);
  std::array<Uint128, 2> numbers = {};
  for (Uint128& number : numbers)
    for (size_t word = 0; word < pool.size(); ++word) number |= Uint128{out(pool[word])} << (32 * (word ^ 2U));
  return numbers;
}

class Pcg64 {
 public:
  explicit Pcg64(const std::array<Uint128, 2>& seed) : increment_(seed[1] << 1U | 1U), state_(increment_ + seed[0]) {
    advance();
  }

  /// From 0 to `highest`, by rejection.
  uint64_t upTo(uint64_t highest) {
    const uint64_t mask = std::bit_ceil(highest + 1) - 1;
    for (;;)
      if (const uint64_t value = (std::in_range<uint32_t>(highest) ? nextHalf() : next()) & mask; value <= highest)
        return value;
  }

 private:
  void advance() { state_ = state_ * (Uint128{0x2360ed051fc65da4} << 64U | 0x4385df649fccf645U) + increment_; }

  uint64_t next() {
    advance();
    return std::rotr(static_cast<uint64_t>(state_ >> 64U) ^ static_cast<uint64_t>(state_),
                     static_cast<int>(state_ >> 122U));
  }

  uint32_t nextHalf() {
    if (const std::optional<uint32_t> kept = std::exchange(spareHalf_, std::nullopt)) return *kept;
    const uint64_t both = next();
    spareHalf_ = both >> 32U;
    return static_cast<uint32_t>(both);
  }

  Uint128 increment_;
  Uint128 state_;
  std::optional<uint32_t> spareHalf_;
};

}  // namespace

void shuffleAsNumpy(std::span<uint8_t> items, uint32_t seed) {
  Pcg64 generator(expandSeed(seed));
  for (size_t count = items.size(); count > 1; --count) std::swap(items[count - 1], items[generator.upTo(count - 1)]);
}

}  // namespace waferloom::zoo
