// Moves elements between shapes that have no common factors, such as 4x6 and 6x4. Two lookups do it: one joins the
// dimensions into a single one, which nothing else uses, and one splits that.
#pragma once

#include "ir/graph/ops.h"

namespace waferloom {

/// Replaces a reshape by lookups for the dimensions around the input's dimension `dim`, and reshapes for the others.
void regroupByLookups(graph::ReshapeOp reshape, int dim);

/// A lookup indexes one dimension. Where reshapes cut that into `factors`, this gives the lookup an uncut copy.
void isolateIndexedDim(graph::LookupOp lookup, const Shape& factors);

}  // namespace waferloom
