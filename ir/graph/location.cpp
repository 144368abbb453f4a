#include "ir/graph/location.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/StringExtras.h>
#include <mlir/IR/BuiltinAttributes.h>

namespace waferloom::graph {

mlir::Location toLocation(mlir::MLIRContext* context, const Origin& origin) {
  const auto op = mlir::StringAttr::get(context, origin.op);
  if (origin.module.empty()) return mlir::NameLoc::get(op);
  return mlir::NameLoc::get(op, mlir::NameLoc::get(mlir::StringAttr::get(context, origin.module)));
}

Origin originOf(mlir::Location location) {
  Origin origin;
  llvm::SmallSetVector<llvm::StringRef, 4> ops;
  const auto fused = mlir::dyn_cast<mlir::FusedLoc>(location);
  for (const mlir::Location part : fused ? fused.getLocations() : llvm::ArrayRef(location)) {
    const auto op = mlir::dyn_cast<mlir::NameLoc>(part);
    if (!op) continue;
    ops.insert(op.getName());
    if (const auto module = mlir::dyn_cast<mlir::NameLoc>(op.getChildLoc())) origin.module = module.getName().str();
  }
  origin.op = llvm::join(ops, " + ");
  return origin;
}

}  // namespace waferloom::graph
