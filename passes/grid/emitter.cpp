#include "passes/grid/emitter.h"

#include <mlir/Dialect/Arith/IR/Arith.h>

#include "passes/grid/conversions.h"

namespace waferloom {

mlir::Value GridEmitter::allocate(const BufferType& type, mlir::StringAttr name) {
  const auto handle = grid::HandleType::get(context);
  const auto tensor = grid::TensorAttr::get(context, type);
  if (type.layout) return grid::AllocOp::create(*this, handle, tensor, name, mlir::IntegerAttr()).getResult();
  return grid::ExternalOp::create(*this, handle, tensor, name).getResult();
}

mlir::Value GridEmitter::iota(const BufferType& type) {
  return grid::IotaOp::create(*this, grid::HandleType::get(context), grid::TensorAttr::get(context, type)).getResult();
}

mlir::Value GridEmitter::part(mlir::Value whole, const Shape& shape, int dim, int64_t first) {
  BufferType type = grid::typeOf(whole);
  type.shape = shape;
  return grid::PartOp::create(*this, whole.getType(), whole, grid::TensorAttr::get(context, type), dim, first)
      .getResult();
}

void GridEmitter::move(MovementKind kind, mlir::Value source, mlir::Value destination,
                       const grid::MovementOptions& options) {
  grid::createMovement(*this, getLoc(), kind, source, destination, options);
}

bool GridEmitter::holds(mlir::Value buffer, const Layout& layout) {
  const BufferType type = grid::typeOf(buffer);
  return type.layout && !buffer.getDefiningOp<grid::PartOp>() && type.layout->covers(layout, type.shape);
}

mlir::Value GridEmitter::bring(mlir::Value source, const Layout& layout, double density) {
  if (holds(source, layout)) return source;
  BufferType type = grid::typeOf(source);
  const std::optional<Layout> held = std::exchange(type.layout, layout);
  auto external = grid::wholeOf(source).getDefiningOp<grid::ExternalOp>();
  mlir::Value copy = allocate(type, external ? external.getNameAttr() : nullptr);
  MovementKind kind = MovementKind::Stream;
  if (held) {
    copy.setLoc(source.getLoc());
    kind = source.getDefiningOp<grid::PartOp>() ? MovementKind::Reshard : conversionKind(type.shape, *held, layout);
  }
  move(kind, source, copy, {.density = density});
  return copy;
}

void GridEmitter::mapInto(mlir::Value output, mlir::ValueRange inputs, graph::BodyBuilder build, Combine combine) {
  const BufferType type = grid::typeOf(output);
  const Dims dims = allDims(type.shape.size());
  const Kernel kernel = {
      .computation = Computation{.einsum = Einsum{std::vector(inputs.size(), dims), {dims}}, .combine = combine},
      .placement = type.layout};
  graph::buildScalarBody(grid::createKernel(*this, getLoc(), kernel, inputs, output)->getRegion(0),
                         std::vector(inputs.size(), graph::toScalarType(context, type.element)), build);
}

void GridEmitter::fillWithIdentity(mlir::Value total, Combine combine) {
  const float identity = combine == Combine::Sum ? 0 : -std::numeric_limits<float>::infinity();
  mapInto(total, {}, [&](mlir::OpBuilder& body, mlir::ValueRange /*values*/) -> llvm::SmallVector<mlir::Value> {
    return {mlir::arith::ConstantOp::create(body, getLoc(), getF32FloatAttr(identity))};
  });
}

void GridEmitter::combineInto(mlir::Value total, mlir::Value term, std::optional<Combine> combine) {
  llvm::SmallVector<mlir::Value> inputs = {term};
  if (combine) inputs.push_back(total);
  const auto build = [&](mlir::OpBuilder& body, mlir::ValueRange values) -> llvm::SmallVector<mlir::Value> {
    if (!combine) return {values[0]};
    if (combine == Combine::Max) return {mlir::arith::MaximumFOp::create(body, getLoc(), values[0], values[1])};
    return {mlir::arith::AddFOp::create(body, getLoc(), values[0], values[1])};
  };
  // The kernel says how it combines, since several processes must combine their totals likewise.
  mapInto(total, inputs, build, combine.value_or(Combine::Sum));
}

}  // namespace waferloom
