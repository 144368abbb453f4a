#pragma once

#include "simulator/joined/group.h"

namespace waferloom::joined {

/// Sets the lengths of the group's cuts, and its lanes, to those that cost least, and drops the cuts that it leaves
/// whole. Returns that cost, in cycles of a typical host core.
///
/// It never asks what the real host is like, because the order of sums follows from these choices.
double sizePieces(const Dataflow& flow, std::span<const Interval> lives, Group& group);

}  // namespace waferloom::joined
