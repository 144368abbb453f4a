// Moves elements between shapes that have no common factors, such as 4x6 and 6x4. Two lookups do it: one joins the
// dimensions into a single one, which nothing else uses, and one splits that.
#pragma once

#include "ir/graph/ops.h"

namespace waferloom {

/// Replaces a reshape by lookups for the dimensions around the input's dimension `dim`, and reshapes for the others.
void regroupByLookups(graph::ReshapeOp reshape, int dim);

/// Where reshapes cut one of an op's dimensions into `factors`, this gives the op copies in which it is whole, of all
/// its tensors but those that `stay`.
void isolateDim(graph::StructuredOp op, int letter, const Shape& factors, const std::vector<bool>& stay);

}  // namespace waferloom
