#pragma once

#include "trainer/inputs.h"
#include "zoo/data/source.h"

namespace waferloom::zoo {

/// Random values that the model can take, with masks of ones. A sample depends only on the seed and its number.
SourcePtr randomSamples(const Inputs& inputs, int64_t count, uint64_t seed);

}  // namespace waferloom::zoo
