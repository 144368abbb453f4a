#include "support/float_format.h"

#include <gtest/gtest.h>

#include <bit>

namespace waferloom::testing {
namespace {

TEST(FloatFormat, EveryPatternDecodesAsTheCompilerHasItAndEncodesBack) {
  for (uint32_t pattern = 0; pattern <= UINT16_MAX; ++pattern) {
    const auto bits = static_cast<uint16_t>(pattern);
    const auto expectSame = [](float actual, float expected) {
      ASSERT_TRUE(std::isnan(expected) ? std::isnan(actual) : actual == expected);
    };
    expectSame(kBfloat16.decode(bits), std::bit_cast<float>(pattern << 16U));
    expectSame(kFloat16.decode(bits), std::bit_cast<_Float16>(bits));
    for (const FloatFormat& format : kHalfFormats) {
      const float value = format.decode(bits);
      ASSERT_TRUE(std::isnan(value) ? std::isnan(format.decode(format.encode(value))) : format.encode(value) == bits)
          << pattern;
    }
  }
}

}  // namespace
}  // namespace waferloom::testing
