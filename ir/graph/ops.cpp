#include "ir/graph/ops.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/IR/TypeUtilities.h>

#include "ir/graph/graph_dialect.cpp.inc"
#include "ir/graph/graph_interfaces.cpp.inc"

#define GET_OP_CLASSES
#include "ir/graph/graph_ops.cpp.inc"

namespace waferloom::graph {
namespace {

llvm::SmallVector<mlir::Type> scalarTypesOf(mlir::TypeRange tensors) {
  return llvm::map_to_vector(tensors, [](mlir::Type tensor) { return mlir::getElementTypeOrSelf(tensor); });
}

mlir::LogicalResult verifyEinsum(StructuredOp op) {
  const std::optional<Einsum> einsum = Einsum::parse(op.getEinsum());
  if (!einsum) return op.emitOpError("needs an einsum such as 'ac,cb->ab', not '") << op.getEinsum() << "'";
  if (einsum->inputs.size() != op->getNumOperands())
    return op.emitOpError() << "has " << op->getNumOperands() << " inputs, but its einsum has "
                            << einsum->inputs.size();
  if (const std::string mismatch = einsum->mismatch(shapesOf(op)); !mismatch.empty()) return op.emitOpError(mismatch);
  return mlir::success();
}

mlir::LogicalResult verifyDims(mlir::Operation* op, llvm::ArrayRef<int> dims, mlir::Value tensor) {
  const int64_t rank = std::ssize(shapeOf(tensor));
  for (const int dim : dims)
    if (dim < 0 || dim >= rank || llvm::count(dims, dim) > 1)
      return op->emitOpError() << "needs distinct dimensions below " << rank << ", but has " << dim;
  return mlir::success();
}

mlir::LogicalResult verifyReduction(mlir::Operation* op, llvm::ArrayRef<int> dims) {
  if (failed(verifyDims(op, dims, op->getOperand(0)))) return mlir::failure();
  const Shape input = shapeOf(op->getOperand(0));
  const Shape kept = extentsOf(input, without(allDims(input.size()), dims.vec()));
  if (kept != shapeOf(op->getResult(0))) return op->emitOpError() << "must give the shape [" << kept << "]";
  return mlir::success();
}

mlir::LogicalResult verifyBoundaryAttr(mlir::Operation* op, mlir::NamedAttribute attribute, llvm::StringRef flag) {
  if (attribute.getName() == kNameAttr && mlir::isa<mlir::StringAttr>(attribute.getValue())) return mlir::success();
  if (attribute.getName() == flag && mlir::isa<mlir::UnitAttr>(attribute.getValue())) return mlir::success();
  return op->emitOpError() << "has " << attribute.getName() << " where only a string '" << kNameAttr << "' and '"
                           << flag << "' are known";
}

}  // namespace

void GraphDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "ir/graph/graph_ops.cpp.inc"
      >();
}

mlir::LogicalResult GraphDialect::verifyRegionArgAttribute(mlir::Operation* op, unsigned /*regionIndex*/,
                                                           unsigned /*argIndex*/, mlir::NamedAttribute attribute) {
  return verifyBoundaryAttr(op, attribute, kBatchAttr);
}

mlir::LogicalResult GraphDialect::verifyRegionResultAttribute(mlir::Operation* op, unsigned /*regionIndex*/,
                                                              unsigned /*resultIndex*/,
                                                              mlir::NamedAttribute attribute) {
  return verifyBoundaryAttr(op, attribute, kAddAttr);
}

Shape shapeOf(mlir::Value tensor) { return mlir::cast<mlir::ShapedType>(tensor.getType()).getShape().vec(); }

llvm::SmallVector<mlir::Value> tensorsOf(mlir::Operation* op) {
  llvm::SmallVector<mlir::Value> tensors(op->getOperands());
  llvm::append_range(tensors, op->getResults());
  return tensors;
}

std::vector<Shape> shapesOf(mlir::Operation* op) {
  std::vector<Shape> shapes;
  for (const mlir::Value operand : op->getOperands()) shapes.push_back(shapeOf(operand));
  for (const mlir::Value result : op->getResults()) shapes.push_back(shapeOf(result));
  return shapes;
}

mlir::Value behindViews(mlir::Value tensor) {
  while (mlir::isa_and_present<ReshapeOp, BroadcastOp>(tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  return tensor;
}

mlir::Type toScalarType(mlir::MLIRContext* context, ElementType element) {
  if (element == ElementType::Float32) return mlir::Float32Type::get(context);
  return mlir::IntegerType::get(context, element == ElementType::Bool ? 1 : 8 * byteSize(element));
}

std::optional<ElementType> toElementType(mlir::Type scalar) {
  if (scalar.isF32()) return ElementType::Float32;
  if (scalar.isSignlessInteger(32)) return ElementType::Int32;
  if (scalar.isSignlessInteger(64)) return ElementType::Int64;
  if (scalar.isSignlessInteger(1)) return ElementType::Bool;
  return std::nullopt;
}

ElementType elementTypeOf(mlir::Value tensor) { return toElementType(mlir::getElementTypeOrSelf(tensor)).value(); }

std::optional<FloatFormat> halfFormatOf(mlir::Value tensor) {
  const auto result = mlir::dyn_cast<mlir::OpResult>(tensor);
  if (!result) return std::nullopt;
  mlir::Operation* op = result.getOwner();
  const unsigned number = result.getResultNumber();
  const auto yielded = [&] { return op->getRegion(0).front().getTerminator()->getOperand(number); };
  if (mlir::isa<TakeOp, SpillOp, FetchOp>(op)) return halfFormatOf(op->getOperand(0));
  if (auto blocks = mlir::dyn_cast<BlocksOp>(op))
    return blocks.combineOf(number) ? std::nullopt : halfFormatOf(yielded());
  auto map = mlir::dyn_cast<MapOp>(op);
  if (!map) return std::nullopt;
  std::optional<FloatFormat> format;
  if (auto rounding = yielded().getDefiningOp<RoundOp>();
      rounding && llvm::is_contained(kHalfFormats, rounding.format()))
    format = rounding.format();
  if (const auto copied = mlir::dyn_cast<mlir::BlockArgument>(yielded()))
    format = halfFormatOf(op->getOperand(copied.getArgNumber()));
  return format && !StructuredOp(map).relation().combines(number) ? format : std::nullopt;
}

double shareOf(mlir::Operation* op, llvm::StringRef attribute) {
  const auto share = mlir::dyn_cast_if_present<mlir::FloatAttr>(op->getDiscardableAttr(attribute));
  return share ? share.getValueAsDouble() : 1;
}

mlir::LogicalResult verifyScalarBody(mlir::Operation* op, mlir::TypeRange inputs, mlir::TypeRange outputs) {
  mlir::Block& body = op->getRegion(0).front();
  if (!llvm::equal(body.getArgumentTypes(), inputs)) return op->emitOpError() << "body must take (" << inputs << ")";
  auto yield = body.empty() ? YieldOp() : mlir::dyn_cast<YieldOp>(body.back());
  if (!yield || !llvm::equal(yield.getOperandTypes(), outputs))
    return op->emitOpError() << "body must yield (" << outputs << ")";
  for (mlir::Operation& inner : body.without_terminator()) {
    if (mlir::isa<RoundOp>(inner)) continue;
    if (!mlir::isa_and_present<mlir::arith::ArithDialect, mlir::math::MathDialect>(inner.getDialect()))
      return inner.emitOpError("cannot be in a scalar body, which holds only arith and math");
    // On the host, a zero divisor would end the process. The runtime guards only divsi against that.
    if (mlir::isa<mlir::arith::DivUIOp, mlir::arith::RemSIOp, mlir::arith::RemUIOp, mlir::arith::CeilDivSIOp,
                  mlir::arith::CeilDivUIOp, mlir::arith::FloorDivSIOp>(inner))
      return inner.emitOpError("cannot be in a scalar body, whose only integer division is arith.divsi");
  }
  return mlir::success();
}

OpCounts countOps(mlir::Block& scalarBody) {
  OpCounts counts;
  for (mlir::Operation& op : scalarBody.without_terminator()) {
    if (mlir::isa<mlir::arith::ConstantOp>(op)) continue;
    const bool isMath = mlir::isa<mlir::math::MathDialect>(op.getDialect()) && !mlir::isa<mlir::math::AbsFOp>(op);
    const bool divides = mlir::isa<mlir::arith::DivFOp, mlir::arith::DivSIOp, mlir::arith::RemFOp>(op);
    ++(isMath || divides ? counts.special : counts.simple);
  }
  return counts;
}

void buildScalarBody(mlir::Region& region, mlir::TypeRange arguments, BodyBuilder build) {
  mlir::OpBuilder builder(region.getContext());
  const mlir::Location location = region.getLoc();
  mlir::Block* body = builder.createBlock(&region, {}, arguments, std::vector(arguments.size(), location));
  const llvm::SmallVector<mlir::Value> yielded = build(builder, body->getArguments());
  YieldOp::create(builder, location, yielded);
}

MapOp createMap(mlir::OpBuilder& builder, mlir::Location location, const Einsum& einsum, mlir::ValueRange inputs,
                mlir::TypeRange results, Combine combine, BodyBuilder build) {
  const bool takesMax = combine == Combine::Max && einsum.combinesAny();
  auto map = MapOp::create(builder, location, results, einsum.toString(), inputs, takesMax);
  buildScalarBody(map.getRegion(), scalarTypesOf(inputs.getTypes()), build);
  return map;
}

Einsum StructuredOp::relation() { return Einsum::parse(getEinsum()).value(); }

void StructuredOp::setRelation(const Einsum& einsum) {
  getOperation()->setAttr("einsum", mlir::StringAttr::get(getContext(), einsum.toString()));
}

Computation StructuredOp::computation() {
  return computationOf<MapOp, LookupOp>(*this, relation(), shapesOf(*this),
                                        [](mlir::Value tensor) { return halfFormatOf(tensor).has_value(); });
}

mlir::LogicalResult MapOp::verify() {
  if (failed(verifyEinsum(*this))) return mlir::failure();
  const Einsum einsum = StructuredOp(*this).relation();
  for (const mlir::OpResult result : getResults())
    if (einsum.combines(result.getResultNumber()) && elementTypeOf(result) != ElementType::Float32)
      return emitOpError("can combine only f32");
  return verifyScalarBody(*this, scalarTypesOf(getOperandTypes()), scalarTypesOf(getResultTypes()));
}

mlir::LogicalResult ProductOp::verify() { return verifyEinsum(*this); }

mlir::LogicalResult LookupOp::verify() {
  if (failed(verifyEinsum(*this))) return mlir::failure();
  const Einsum einsum = StructuredOp(*this).relation();
  const int dim = static_cast<int>(getDim());
  if (dim < 0 || dim >= einsum.rank() || contains(einsum.inputs[0], dim))
    return emitOpError("must index a dimension that its indices do not have");
  return mlir::success();
}

std::optional<Combine> BlocksOp::combineOf(unsigned result) {
  const auto merge = mlir::cast<mlir::StringAttr>(getMerges()[result]);
  if (merge == "join") return std::nullopt;
  return merge == "max" ? Combine::Max : Combine::Sum;
}

int BlocksOp::joinedDimOf(unsigned result) {
  const Shape whole = shapeOf(getResult(result));
  const Shape block = shapeOf(getBodies().front().front().getTerminator()->getOperand(result));
  return static_cast<int>(std::ranges::mismatch(whole, block).in1 - whole.begin());
}

mlir::LogicalResult BlocksOp::verify() {
  const auto isKnown = [](llvm::StringRef merge) { return merge == "sum" || merge == "max" || merge == "join"; };
  if (getMerges().size() != getNumResults() || !llvm::all_of(getMerges().getAsValueRange<mlir::StringAttr>(), isKnown))
    return emitOpError(R"(needs "sum", "max" or "join" for each result)");
  if (getBodies().empty() || getBodies().size() > 2 || getCountAttr().getInt() < 1 || getSizeAttr().getInt() < 1)
    return emitOpError("needs a count and a size of at least 1, and one or two regions");
  for (mlir::Region& body : getBodies()) {
    auto yield = body.front().empty() ? YieldOp() : mlir::dyn_cast<YieldOp>(body.front().back());
    if (!yield || yield.getNumOperands() != getNumResults() ||
        !llvm::all_of(yield.getOperandTypes(), llvm::IsaPred<mlir::RankedTensorType>))
      return emitOpError("must yield a tensor for each result");
    for (const auto [result, block] : llvm::zip(getResults(), yield.getValues())) {
      Shape expected = shapeOf(result);
      if (const unsigned number = result.getResultNumber(); !combineOf(number)) {
        const int dim = joinedDimOf(number);
        if (dim == std::ssize(expected)) return emitOpError("can join only blocks that are shorter than the result");
        expected[dim] = body.getRegionNumber() == 0 ? getSizeAttr().getInt() : expected[dim] - firstOf(body);
      }
      if (shapeOf(block) != expected) return emitOpError() << "must yield the shape [" << expected << "]";
    }
  }
  return mlir::success();
}

mlir::LogicalResult TakeOp::verify() {
  if (failed(verifyDims(*this, static_cast<int>(getDim()), getInput()))) return mlir::failure();
  auto blocks = mlir::cast<BlocksOp>((*this)->getParentOp());
  mlir::Region& body = *(*this)->getParentRegion();
  Shape expected = shapeOf(getInput());
  int64_t& extent = expected[getDim()];
  extent = body.getRegionNumber() == 0 ? blocks.getSizeAttr().getInt() : extent - blocks.firstOf(body);
  if (shapeOf(getResult()) != expected) return emitOpError() << "must give the shape [" << expected << "]";
  return mlir::success();
}

FloatFormat RoundOp::format() { return {static_cast<int>(getExponentBits()), static_cast<int>(getMantissaBits())}; }

mlir::LogicalResult RoundOp::verify() {
  if (getExponentBits() < 2 || getExponentBits() > 8 || getMantissaBits() < 1 || getMantissaBits() > 22)
    return emitOpError("needs 2 to 8 exponent bits and 1 to 22 mantissa bits");
  return mlir::success();
}

mlir::LogicalResult ReshapeOp::verify() {
  const int64_t before = getInput().getType().getNumElements();
  if (const int64_t after = getType().getNumElements(); before != after)
    return emitOpError() << "cannot turn " << before << " elements into " << after;
  return mlir::success();
}

mlir::OpFoldResult ReshapeOp::fold(FoldAdaptor /*adaptor*/) {
  if (getInput().getType() == getType()) return getInput();
  auto earlier = getInput().getDefiningOp<ReshapeOp>();
  if (!earlier) return {};
  if (earlier.getInput().getType() == getType()) return earlier.getInput();
  getInputMutable().assign(earlier.getInput());
  return getResult();
}

mlir::LogicalResult BroadcastOp::verify() {
  if (failed(verifyDims(*this, getDims(), getResult()))) return mlir::failure();
  if (extentsOf(shapeOf(getResult()), getDims().vec()) != shapeOf(getInput()))
    return emitOpError("must keep the extent of each input dimension");
  return mlir::success();
}

mlir::LogicalResult ReduceOp::verify() { return verifyReduction(*this, getDims()); }
mlir::LogicalResult ArgmaxOp::verify() { return verifyReduction(*this, static_cast<int>(getDim())); }
mlir::LogicalResult SoftmaxOp::verify() { return verifyDims(*this, static_cast<int>(getDim()), getInput()); }
mlir::LogicalResult SoftmaxGradOp::verify() { return verifyDims(*this, static_cast<int>(getDim()), getOutput()); }

}  // namespace waferloom::graph
