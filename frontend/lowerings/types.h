// PyTorch's types, and how the wafer holds them.
#pragma once

#include <c10/core/ScalarType.h>

#include "ir/program/executable.h"

namespace waferloom::csx {

/// A narrow tensor's values are rounded, or wrapped, whenever it is written, but take a 32-bit word each.
inline at::ScalarType storedType(at::ScalarType type) {
  if (type == at::kBFloat16 || type == at::kHalf) return at::kFloat;
  return type == at::kByte || type == at::kChar || type == at::kShort ? at::kInt : type;
}

/// Throws for a type that the wafer does not have.
ElementType toElementType(at::ScalarType type);
at::ScalarType toScalarType(ElementType element);
/// What no maximum is changed by.
double lowestOf(ElementType element);

}  // namespace waferloom::csx
