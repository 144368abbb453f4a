#pragma once

#include "simulator/joined/group.h"

namespace waferloom::joined {

/// Moves maps up to the ops that feed them, and divides all the ops into the groups that cost least in sum.
/// No op is known by name: an epilogue, a norm, attention and a convolution are all runs that share a dimension.
std::vector<Group> formGroups(Dataflow& flow);

}  // namespace waferloom::joined
