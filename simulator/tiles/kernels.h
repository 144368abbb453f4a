// The three kinds of kernel, each over one box of its iteration space. Views are in that space's coordinates, inputs
// first. Outputs that combine must already hold their identity or an earlier box's contribution.
#pragma once

#include <span>

#include "ir/program/box.h"
#include "simulator/routine_call.h"

namespace waferloom {

void runMap(const Computation& work, const Box& box, std::span<const View> views, RoutineFunction routine);
void runProduct(const Box& box, std::span<const View> views);
/// Throws if an index lies outside the indexed dimension.
void runLookup(const Computation& work, const Box& box, std::span<const View> views, const Origin& origin);

}  // namespace waferloom
