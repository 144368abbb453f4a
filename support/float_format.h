#pragma once

#include <cmath>
#include <compare>

namespace waferloom {

/// A binary format narrower than float32, in the manner of IEEE 754: it has subnormals and infinities, and rounds to
/// the nearest value, a tie to the even one.
struct FloatFormat {
  int exponentBits = 0;
  /// Those that are stored.
  int mantissaBits = 0;

  int bias() const { return (1 << (exponentBits - 1)) - 1; }
  double smallestNormal() const { return std::ldexp(1.0, 1 - bias()); }
  double largest() const { return std::ldexp(2 - std::ldexp(1.0, -mantissaBits), bias()); }

  auto operator<=>(const FloatFormat&) const = default;
};

inline constexpr FloatFormat kBfloat16 = {8, 7};
inline constexpr FloatFormat kFloat16 = {5, 10};
/// Cerebras publishes only the two widths. The bias of 31, subnormals, infinities and the rounding are assumed.
inline constexpr FloatFormat kCbfloat16 = {6, 9};

}  // namespace waferloom
