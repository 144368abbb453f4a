// One run of simulated annealing over arrangements, under one time limit.
#pragma once

#include "passes/placer/dice.h"
#include "passes/placer/packing.h"

namespace waferloom::placer {

struct Candidate {
  double timeLimit = 0;
  /// Without pins, which do not outlive their `Sizing`. `plan` has the splits.
  Arrangement slots;
  FloorPlan plan;
  int64_t overflowArea = 0;
  /// Its score, plus a penalty if it overflows.
  double cost = 0;
  /// Those that were tried on the way from its parent.
  int64_t moves = 0;
};

/// A run ends with either, and has cooled down by then.
struct Budget {
  int64_t moves = 0;
  /// Of host time. May be infinite.
  double seconds = 0;
};

/// Starts from `parent`, or afresh if that is null. Returns the best that it met within the area, or else the last.
/// Every kernel must have a shape within `timeLimit`.
Candidate anneal(const Problem& problem, double timeLimit, const Candidate* parent, Budget budget, Dice dice);

}  // namespace waferloom::placer
