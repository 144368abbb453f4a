#pragma once

#include <cstdint>
#include <span>

namespace waferloom::zoo {

/// As `numpy.random.default_rng(seed).shuffle(items)`.
void shuffleAsNumpy(std::span<uint8_t> items, uint32_t seed);

}  // namespace waferloom::zoo
