#pragma once

#include "ir/graph/expr.h"
#include "ir/grid/ops.h"

namespace waferloom {

/// A builder of grid ops, which also knows the few steps that take more than one.
class GridEmitter : public graph::Builder {
 public:
  using graph::Builder::Builder;

  /// In SRAM if the type has a layout.
  mlir::Value allocate(const BufferType& type, mlir::StringAttr name = {});
  mlir::Value iota(const BufferType& type);
  mlir::Value part(mlir::Value whole, const Shape& shape, int dim, int64_t first);

  void move(MovementKind kind, mlir::Value source, mlir::Value destination, const grid::MovementOptions& options = {});

  /// Whether a kernel that needs `layout` can read `buffer` as it is.
  static bool holds(mlir::Value buffer, const Layout& layout);
  /// `source` itself if it holds that, and else a streamed, gathered or resharded copy.
  mlir::Value bring(mlir::Value source, const Layout& layout, double density = 1);

  /// These two are kernels, which run where `total` lies. Without `combine`, `term` replaces it.
  void fillWithIdentity(mlir::Value total, Combine combine);
  void combineInto(mlir::Value total, mlir::Value term, std::optional<Combine> combine);

 private:
  void mapInto(mlir::Value output, mlir::ValueRange inputs, graph::BodyBuilder build, Combine combine = Combine::Sum);
};

}  // namespace waferloom
