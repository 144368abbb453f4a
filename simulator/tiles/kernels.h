// The three kinds of kernel, each over one box of its iteration space. Views are in that space's coordinates, inputs
// first. An `order` has all of that space's dimensions, from the innermost loop outwards.
#pragma once

#include <span>

#include "ir/program/box.h"
#include "simulator/routine_call.h"

namespace waferloom {

inline Dims rowMajorOrder(size_t rank) {
  Dims order = allDims(rank);
  std::ranges::reverse(order);
  return order;
}

/// Outputs that combine must already hold their identity or an earlier box's contribution.
void runMap(const Computation& work, const Box& box, std::span<const View> views, const Dims& order,
            RoutineFunction routine);

/// With `adds` the result keeps what it holds. Throws if an index lies outside the indexed dimension.
void runLookup(const Computation& work, const Box& box, std::span<const View> views, const Dims& order, bool adds,
               const Origin& origin);

/// The input of a product that is best packed: the one that runs along the innermost of the result's dimensions.
size_t packedInputOf(const Computation& product, const Dims& resultOrder);

struct ProductOptions {
  bool adds = true;
  size_t packedInput = 1;
  /// That input as `packProduct` leaves it, if that has been done.
  const float* packed = nullptr;
};
void runProduct(const Box& box, std::span<const View> views, const ProductOptions& options);

/// For all the boxes that differ from this one only in the rows of a single matrix product. It runs as several tasks.
void packProduct(const Box& box, std::span<const View> views, size_t packedInput, float* packed);
int64_t packedBytes(const Box& box, std::span<const View> views, size_t packedInput);

}  // namespace waferloom
