#include "frontend/cell.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "frontend/device.h"
#include "support/error.h"

namespace waferloom::csx {
namespace {

constexpr std::array kScalarTypes = {at::kFloat, at::kInt, at::kLong, at::kBool};

/// The dimensions along which the address changes, from the slowest to the fastest.
Dims storageOrder(const Geometry& geometry) {
  Dims dims = allDims(geometry.sizes.size());
  std::erase_if(dims, [&](int dim) { return geometry.sizes[dim] == 1 || geometry.strides[dim] == 0; });
  std::ranges::stable_sort(dims, std::greater(), [&](int dim) { return geometry.strides[dim]; });
  return dims;
}

bool coversExactly(const Geometry& geometry, int64_t elements) {
  const Dims order = storageOrder(geometry);
  int64_t stride = 1;
  for (auto dim = order.rbegin(); dim != order.rend(); stride *= geometry.sizes[*dim++])
    if (geometry.strides[*dim] != stride) return false;
  return geometry.offset == 0 && stride == elements;
}

}  // namespace

graph::Expr viewAs(const graph::Expr& value, const Geometry& stored, const Geometry& viewed) {
  if (stored == viewed) return value;
  if (!coversExactly(viewed, elementCount(stored.sizes)))
    fail(Status::Unsupported, "it reads a slice {} of a tensor {}, and slices have no lowering", viewed.sizes,
         stored.sizes);
  const Dims order = storageOrder(stored);
  Dims dims = order;
  std::ranges::sort(dims);
  Dims places;
  for (const int dim : dims) places.push_back(positionOf(order, dim).value());
  const graph::Expr inMemoryOrder =
      value.reshape(extentsOf(stored.sizes, dims)).broadcast(extentsOf(stored.sizes, order), places);

  const Dims viewedOrder = storageOrder(viewed);
  return inMemoryOrder.reshape(extentsOf(viewed.sizes, viewedOrder)).broadcast(viewed.sizes, viewedOrder);
}

ElementType toElementType(at::ScalarType type) {
  const auto* found = std::ranges::find(kScalarTypes, storedType(type));
  if (found == kScalarTypes.end())
    fail(Status::Unsupported, "the wafer has float32, 16-bit float, int32, int64 and bool tensors, but no {}",
         c10::toString(type));
  return static_cast<ElementType>(found - kScalarTypes.begin());
}

at::ScalarType toScalarType(ElementType element) { return kScalarTypes.at(static_cast<size_t>(element)); }

}  // namespace waferloom::csx
