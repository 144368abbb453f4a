#pragma once

#include <map>

#include "simulator/joined/group.h"

namespace waferloom::joined {

/// Where a thread keeps its piece of each tensor that is local to a group.
struct ScratchPlan {
  std::map<TensorId, int64_t> offsets;
  int64_t bytes = 0;
};

/// A map writes over an input that it is the last to read, so that less has to fit in the cache.
ScratchPlan planScratch(const Dataflow& flow, std::span<const Interval> lives, const Group& group);

}  // namespace waferloom::joined
