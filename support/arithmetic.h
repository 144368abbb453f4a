#pragma once

#include <cstdint>

namespace waferloom {

constexpr int64_t ceilDiv(int64_t dividend, int64_t divisor) { return (dividend + divisor - 1) / divisor; }
constexpr int64_t roundUp(int64_t value, int64_t multiple) { return ceilDiv(value, multiple) * multiple; }

}  // namespace waferloom
