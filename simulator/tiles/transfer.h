// Filling, copying and combining boxes of elements.
#pragma once

#include "ir/program/box.h"

namespace waferloom {

/// Sets f32 elements to the value that `combine` starts from.
void fillWithIdentity(const Box& box, const View& destination, Combine combine);

/// Sets every bit, which as a float is a NaN.
void poison(const Box& box, const View& destination, ElementType element);

void copy(const Box& box, const View& source, const View& destination, ElementType element);

/// For f32.
void combineInto(const Box& box, const View& source, const View& destination, Combine combine);

}  // namespace waferloom
