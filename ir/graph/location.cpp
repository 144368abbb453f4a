#include "ir/graph/location.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/StringExtras.h>
#include <mlir/IR/BuiltinAttributes.h>

namespace waferloom::graph {

mlir::Location toLocation(mlir::MLIRContext* context, const Origin& origin) {
  mlir::Location place = mlir::UnknownLoc::get(context);
  const auto [file, digits] = llvm::StringRef(origin.source).rsplit(':');
  if (unsigned line = 0; llvm::to_integer(digits, line)) place = mlir::FileLineColLoc::get(context, file, line, 0);
  if (!origin.module.empty()) place = mlir::NameLoc::get(mlir::StringAttr::get(context, origin.module), place);
  place = mlir::NameLoc::get(mlir::StringAttr::get(context, origin.op), place);
  if (!origin.isBackward) return place;
  return mlir::CallSiteLoc::get(place, mlir::NameLoc::get(mlir::StringAttr::get(context, "backward")));
}

Origin originOf(mlir::Location location) {
  Origin origin;
  llvm::SmallSetVector<llvm::StringRef, 4> ops;
  const auto fused = mlir::dyn_cast<mlir::FusedLoc>(location);
  for (mlir::Location part : fused ? fused.getLocations() : llvm::ArrayRef(location)) {
    if (const auto call = mlir::dyn_cast<mlir::CallSiteLoc>(part)) {
      origin.isBackward = true;
      part = call.getCallee();
    }
    const auto op = mlir::dyn_cast<mlir::NameLoc>(part);
    if (!op) continue;
    ops.insert(op.getName());
    mlir::Location place = op.getChildLoc();
    if (const auto module = mlir::dyn_cast<mlir::NameLoc>(place)) {
      origin.module = module.getName().str();
      place = module.getChildLoc();
    }
    if (const auto line = mlir::dyn_cast<mlir::FileLineColLoc>(place))
      origin.source = line.getFilename().str() + ":" + std::to_string(line.getLine());
  }
  origin.op = llvm::join(ops, " + ");
  return origin;
}

}  // namespace waferloom::graph
