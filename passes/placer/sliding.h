#pragma once

#include "passes/placer/dice.h"
#include "passes/placer/problem.h"

namespace waferloom::placer {

/// Shortens the wires of a legal plan by sliding kernels into the gaps that rows leave. Shapes stay as they are, and
/// the plan ends in the corner at (0, 0).
void slideTogether(const Problem& problem, FloorPlan& plan, int64_t tries, Dice dice);

}  // namespace waferloom::placer
