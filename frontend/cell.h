#pragma once

#include <ATen/core/Tensor.h>
#include <mlir/IR/Value.h>

#include <memory>
#include <string>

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
  bool operator==(const Geometry&) const = default;
};

/// What a csx storage holds in place of bytes: the graph value last written to it. Views share the cell and differ
/// only in geometry, and an in-place op gives the cell a new value, so the recorded graph is pure.
struct Cell {
  /// Meaningful only during the recording with this number.
  int64_t recording = 0;
  mlir::Value value;
  Geometry geometry;
  at::ScalarType type = at::kFloat;

  /// Set if the storage is state: the tensor of this name in external memory.
  std::string stateName;
  Geometry stateGeometry;
  std::string module;

  /// Data that was copied in outside any recording.
  at::Tensor hostData;
};
using CellPtr = std::shared_ptr<Cell>;

inline const CellPtr& cellOf(const at::Tensor& tensor) {
  return *static_cast<const CellPtr*>(tensor.storage().data_ptr().get_context());
}

inline bool fillsItsStorage(const at::Tensor& tensor) {
  return tensor.is_non_overlapping_and_dense() && tensor.nbytes() == tensor.storage().nbytes();
}

/// The value that is stored with geometry `stored`, as a tensor with geometry `viewed` sees it.
graph::Expr viewAs(const graph::Expr& value, const Geometry& stored, const Geometry& viewed);

/// Throws for a type that the wafer does not have.
ElementType toElementType(at::ScalarType type);
at::ScalarType toScalarType(ElementType element);

}  // namespace waferloom::csx
