// Counter-based random numbers: SplitMix64 (Steele, Lea and Flood, 2014), read at any position of its sequence.
// `graph.random` compiles to the same arithmetic, so the host and the wafer draw the same values.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace waferloom::random {

inline constexpr uint64_t kIncrement = 0x9e3779b97f4a7c15;
inline constexpr std::array<uint64_t, 2> kMultipliers = {0xbf58476d1ce4e5b9, 0x94d049bb133111eb};
inline constexpr std::array<int, 3> kShifts = {30, 27, 31};
/// One bit short of a float's precision, which leaves room for the half that keeps a draw off 0 and 1.
inline constexpr int kUniformBits = 23;

/// The bits at `position` of the sequence named by `key`. They also serve as the key of a further sequence.
constexpr uint64_t bits(uint64_t key, uint64_t position) {
  uint64_t state = key + (position + 1) * kIncrement;
  state = (state ^ (state >> kShifts[0])) * kMultipliers[0];
  state = (state ^ (state >> kShifts[1])) * kMultipliers[1];
  return state ^ (state >> kShifts[2]);
}

/// The key of the sequence that `name` stands for under `key`.
constexpr uint64_t keyFor(uint64_t key, std::string_view name) {
  for (const char letter : name) key = bits(key, letter);
  return key;
}

/// Uniform in the open interval (0, 1).
constexpr float uniform(uint64_t key, uint64_t position) {
  return (static_cast<float>(bits(key, position) >> (64 - kUniformBits)) + 0.5F) / (1 << kUniformBits);
}

}  // namespace waferloom::random
