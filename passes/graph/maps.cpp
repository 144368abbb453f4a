#include "passes/graph/maps.h"

#include "ir/graph/location.h"
#include "support/error.h"

namespace waferloom {

mlir::Value createCopy(graph::Builder& builder, mlir::Value input, const Einsum& einsum, mlir::Type result,
                       Combine combine) {
  const auto yieldArgument = [](mlir::OpBuilder&, mlir::ValueRange arguments) {
    return llvm::SmallVector<mlir::Value>(arguments);
  };
  return graph::createMap(builder, builder.getLoc(), einsum, input, result, combine, yieldArgument).getResult(0);
}

mlir::Value createCopy(graph::Builder& builder, mlir::Value input) {
  const Dims dims = allDims(graph::shapeOf(input).size());
  return createCopy(builder, input, {{dims}, {dims}}, input.getType(), Combine::Sum);
}

void eraseUnused(mlir::func::FuncOp function) {
  for (mlir::Operation& op : llvm::make_early_inc_range(llvm::reverse(function.front())))
    if (mlir::isOpTriviallyDead(&op)) op.erase();
}

void refuse(mlir::Operation* op, std::string_view reason) {
  const Origin origin = graph::originOf(op->getLoc());
  fail(Status::Unsupported, "{}{} {}", origin.op.empty() ? op->getName().getStringRef().str() : origin.op,
       inModule(origin), reason);
}

}  // namespace waferloom
