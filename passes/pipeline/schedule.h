// When each stage works: one forward and one backward pass in every tick, on different micro-batches.
//
//   lag          0        1     2     3        4     5
//   three stages batch    F0    F1    F2 B2    B1    B0
//
// Between the ticks, tensors move on to the stage that needs them next. Stage s of S thus has 2 (S - s) - 2
// micro-batches in flight. That is twice what alternating half-ticks would hold, but no stage waits for a neighbour's
// longer half.
#pragma once

#include "ir/program/executable.h"

namespace waferloom {

/// Backward comes first, so that forward can take the copies that it has freed.
inline constexpr int64_t kBackwardTurn = 0;
inline constexpr int64_t kForwardTurn = 1;
inline constexpr int64_t kFirstTransferTurn = 2;

inline Phase phaseOf(int64_t stage, int64_t stageCount, bool isBackward) {
  if (!isBackward || stage == stageCount - 1) return {stage + 1, kForwardTurn};
  return {2 * stageCount - 1 - stage, kBackwardTurn};
}

}  // namespace waferloom
