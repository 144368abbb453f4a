// Reading and writing a storage's value through a tensor's sizes and strides.
#pragma once

#include <ATen/core/Tensor.h>

#include "ir/graph/expr.h"

namespace waferloom::csx {

/// How a tensor's elements lie in its storage.
struct Geometry {
  Shape sizes;
  Shape strides;
  int64_t offset = 0;

  static Geometry of(const at::Tensor& tensor) {
    return {tensor.sizes().vec(), tensor.strides().vec(), tensor.storage_offset()};
  }
  static Geometry contiguous(const Shape& sizes);

  /// The dimensions along which the address changes, from the slowest to the fastest.
  Dims storageOrder() const;
  Shape storageShape() const { return extentsOf(sizes, storageOrder()); }

  bool operator==(const Geometry&) const = default;
};

/// The value that is stored with geometry `stored`, as a tensor with geometry `viewed` sees it.
graph::Expr viewAs(const graph::Expr& value, const Geometry& stored, const Geometry& viewed);

/// That value, in the order in which it is stored, with `part` in place of what the view sees.
graph::Expr writeThrough(const graph::Expr& value, const Geometry& stored, const Geometry& viewed,
                         const graph::Expr& part);

}  // namespace waferloom::csx
