#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <compare>
#include <cstdint>
#include <string_view>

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

  /// The 16 bits of a value that the format holds exactly, and back.
  uint16_t encode(float value) const {
    const unsigned sign = std::signbit(value) ? kSignBit : 0;
    if (!std::isfinite(value)) return sign | infinityBits() | (std::isnan(value) ? 1U : 0U);
    const int exponent = std::max(std::ilogb(value == 0 ? smallestNormal() : value), 1 - bias());
    const auto significand = static_cast<unsigned>(std::ldexp(std::abs(double{value}), mantissaBits - exponent));
    return sign | ((static_cast<unsigned>(exponent + bias() - 1) << mantissaBits) + significand);
  }
  float decode(uint16_t bits) const {
    const unsigned magnitude = bits & (kSignBit - 1);
    const int field = std::max(static_cast<int>(magnitude >> mantissaBits), 1);
    double value =
        std::ldexp(magnitude - (static_cast<unsigned>(field - 1) << mantissaBits), field - bias() - mantissaBits);
    if (magnitude >= infinityBits()) value = magnitude == infinityBits() ? INFINITY : NAN;
    return static_cast<float>((bits & kSignBit) != 0 ? -value : value);
  }

  static constexpr unsigned kSignBit = 0x8000;
  unsigned infinityBits() const { return ((1U << exponentBits) - 1) << mantissaBits; }

  auto operator<=>(const FloatFormat&) const = default;
};

inline constexpr FloatFormat kBfloat16 = {8, 7};
inline constexpr FloatFormat kFloat16 = {5, 10};
/// Cerebras publishes only the two widths. The bias of 31, subnormals, infinities and the rounding are assumed.
inline constexpr FloatFormat kCbfloat16 = {6, 9};
inline constexpr std::array kHalfFormats = {kBfloat16, kFloat16, kCbfloat16};

/// Of one of those, as the dialects write it.
inline std::string_view nameOf(const FloatFormat& half) {
  if (half == kCbfloat16) return "cb16";
  return half == kBfloat16 ? "bf16" : "f16";
}

}  // namespace waferloom
