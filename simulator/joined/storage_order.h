#pragma once

#include "simulator/joined/dataflow.h"

namespace waferloom::joined {

/// Chooses the dimension that each temporary tensor keeps innermost, and that each op runs along with vectors.
/// Transposes then move nothing, and images have their channels side by side. It replaces the routines by those that
/// run along these dimensions.
void chooseStorageOrders(Dataflow& flow);

}  // namespace waferloom::joined
