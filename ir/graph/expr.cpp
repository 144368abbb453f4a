#include "ir/graph/expr.h"

#include <fmt/ranges.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/Traits.h>

#include <bit>

#include "ir/graph/ops.h"
#include "support/error.h"

namespace waferloom::graph {
namespace {

namespace arith = mlir::arith;

mlir::RankedTensorType tensorType(Builder& builder, const Shape& shape, ElementType element) {
  return mlir::RankedTensorType::get(shape, toScalarType(builder.getContext(), element));
}

template <typename Op, typename... Args>
Expr emit(Builder& builder, Args&&... args) {
  return {builder, Op::create(builder, std::forward<Args>(args)...)->getResult(0)};
}

Shape commonShape(const Shape& left, const Shape& right) {
  llvm::SmallVector<int64_t> common;
  if (!mlir::OpTrait::util::getBroadcastedShape(left, right, common))
    fail(Status::InvalidInput, "shapes {} and {} do not broadcast", left, right);
  return {common.begin(), common.end()};
}

Expr requireFloat(const Expr& operand) {
  if (operand.element() != ElementType::Float32) fail(Status::Unsupported, "it is implemented only for float32");
  return operand;
}

template <typename Op, typename... Attrs>
Expr binary(const Expr& left, const Expr& right, Attrs... attrs) {
  const Shape shape = commonShape(left.shape(), right.shape());
  const mlir::Value first = left.expand(shape).value();
  return emit<Op>(left.builder(), attrs..., first, right.expand(shape).value());
}

/// On booleans, PyTorch's sum and maximum are "or", its product and minimum "and".
template <typename FloatOp, typename IntegerOp, typename BoolOp>
Expr arithmetic(const Expr& left, const Expr& right) {
  if (left.element() == ElementType::Float32) return binary<FloatOp>(left, right);
  return left.element() == ElementType::Bool ? binary<BoolOp>(left, right) : binary<IntegerOp>(left, right);
}

template <typename Op>
Expr unary(const Expr& operand) {
  return emit<Op>(operand.builder(), requireFloat(operand).value());
}

Shape shapeWithout(const Expr& input, const Dims& dims) {
  return extentsOf(input.shape(), without(allDims(input.rank()), dims));
}

Expr reduce(const Expr& input, const Dims& dims, bool takesMax) {
  return emit<ReduceOp>(input.builder(), tensorType(input.builder(), shapeWithout(input, dims), ElementType::Float32),
                        input.value(), dims, takesMax);
}

/// Bits `shift` to `shift + width` of an int64, as a float32.
Expr digitOf(const Expr& whole, int shift, int width) {
  return ((whole >> shift) & integer(whole.builder(), (int64_t{1} << width) - 1)).to(ElementType::Float32);
}

Expr fromDigit(const Expr& digit, int shift) {
  return digit.to(ElementType::Int64) * integer(digit.builder(), static_cast<int64_t>(uint64_t{1} << shift));
}

/// Kernels move and add only float32. So integers go through `add` digit by digit, in a base so small that the sum of
/// `terms` digits is still exact.
Expr addExactly(const Expr& input, int64_t terms, const std::function<Expr(const Expr&)>& add) {
  if (input.isReal() || input.element() == ElementType::Bool)
    return add(input.to(ElementType::Float32)).to(input.element());
  const int width = std::bit_width(static_cast<uint64_t>(kLargestExactFloat / terms)) - 1;
  if (width < 1) fail(Status::Unsupported, "it adds up {} integers, and can take 2^23; convert them to float32", terms);
  const Expr whole = input.to(ElementType::Int64);
  Expr total = add(digitOf(whole, 0, width)).to(ElementType::Int64);
  for (int shift = width; shift < 8 * byteSize(input.element()); shift += width) {
    const Expr digit = add(digitOf(whole, shift, width));
    total = total + fromDigit(digit, shift);
  }
  return total.to(input.element());
}

/// From the highest digit down, among the elements that have been largest so far.
Expr largestInteger(const Expr& input, const Dims& dims) {
  constexpr int kWidth = 22;
  const Expr signBit = integer(input.builder(), std::numeric_limits<int64_t>::min());
  const Expr ordered = input.to(ElementType::Int64) ^ signBit;
  Expr leads = integer(input.builder(), 1, ElementType::Bool);
  Expr largest = signBit;
  for (const int shift : {2 * kWidth, kWidth, 0}) {
    const Expr digit = select(leads, digitOf(ordered, shift, kWidth), -1);
    const Expr top = reduce(digit, dims, /*takesMax=*/true);
    leads = equal(digit, top.restore(input.shape(), dims));
    largest = largest ^ fromDigit(top, shift);
  }
  return largest.to(input.element());
}

}  // namespace

Shape Expr::shape() const { return shapeOf(value_); }
ElementType Expr::element() const { return elementTypeOf(value_); }

Expr Expr::scalar(double number) const {
  if (element() == ElementType::Float32) return constant(builder(), number);
  return integer(builder(), static_cast<int64_t>(number), element());
}

Expr Expr::to(ElementType target) const {
  const ElementType source = element();
  if (source == target) return *this;
  if (target == ElementType::Bool) return compare(*this, Comparison::NotEqual, scalar(0));
  const mlir::Type type = tensorType(builder(), shape(), target);
  if (source == ElementType::Float32) return emit<arith::FPToSIOp>(builder(), type, value_);
  if (source == ElementType::Bool)
    return target == ElementType::Float32 ? emit<arith::UIToFPOp>(builder(), type, value_)
                                          : emit<arith::ExtUIOp>(builder(), type, value_);
  if (target == ElementType::Float32) return emit<arith::SIToFPOp>(builder(), type, value_);
  return target == ElementType::Int64 ? emit<arith::ExtSIOp>(builder(), type, value_)
                                      : emit<arith::TruncIOp>(builder(), type, value_);
}

Expr Expr::reshape(const Shape& target) const {
  if (target == shape()) return *this;
  return emit<ReshapeOp>(builder(), tensorType(builder(), target, element()), value_);
}

Expr Expr::broadcast(const Shape& target, const Dims& dims) const {
  if (dims == allDims(target.size())) return *this;
  return emit<BroadcastOp>(builder(), tensorType(builder(), target, element()), value_, dims);
}

Expr Expr::expand(const Shape& target) const {
  const Shape own = shape();
  if (commonShape(own, target) != target) fail(Status::InvalidInput, "shape {} does not broadcast to {}", own, target);
  Dims kept;
  for (size_t i = 0, dim = target.size() - own.size(); i < own.size(); ++i, ++dim)
    if (own[i] == target[dim]) kept.push_back(static_cast<int>(dim));
  return reshape(extentsOf(target, kept)).broadcast(target, kept);
}

Expr Expr::restore(const Shape& target, const Dims& dims) const {
  return broadcast(target, without(allDims(target.size()), dims));
}

Expr Expr::sum(const Dims& dims) const {
  if (dims.empty()) return *this;
  if (isEmpty()) return zeros(builder(), shapeWithout(*this, dims), element());
  return addExactly(*this, elementCount(extentsOf(shape(), dims)),
                    [&](const Expr& reals) { return reduce(reals, dims, /*takesMax=*/false); });
}

Expr Expr::max(const Dims& dims) const {
  if (dims.empty()) return *this;
  if (elementCount(extentsOf(shape(), dims)) == 0) fail(Status::InvalidInput, "no elements have no extreme");
  if (element() == ElementType::Bool) return sum(dims);
  return isReal() ? reduce(*this, dims, /*takesMax=*/true) : largestInteger(*this, dims);
}

Expr Expr::mean(const Dims& dims) const {
  return sum(dims) * (1 / static_cast<double>(elementCount(extentsOf(shape(), dims))));
}

Expr constant(Builder& builder, double number) {
  const mlir::RankedTensorType type = tensorType(builder, {}, ElementType::Float32);
  return emit<arith::ConstantOp>(builder, mlir::DenseElementsAttr::get(type, static_cast<float>(number)));
}

Expr integer(Builder& builder, int64_t number, ElementType element) {
  const mlir::RankedTensorType type = tensorType(builder, {}, element);
  const llvm::APInt bits(type.getElementTypeBitWidth(), element == ElementType::Bool ? int64_t{number != 0} : number,
                         /*isSigned=*/false, /*implicitTrunc=*/true);
  return emit<arith::ConstantOp>(builder, mlir::DenseElementsAttr::get(type, bits));
}

Expr zeros(Builder& builder, const Shape& shape, ElementType element) {
  return (element == ElementType::Float32 ? constant(builder, 0) : integer(builder, 0, element)).expand(shape);
}

Expr iota(Builder& builder, const Shape& shape) {
  return emit<IotaOp>(builder, tensorType(builder, shape, ElementType::Int64));
}

Expr positions(Builder& builder, const Shape& shape, int dim) {
  return iota(builder, {shape[dim]}).broadcast(shape, {dim});
}

Expr random(const Expr& key, const Shape& shape) {
  return emit<RandomOp>(key.builder(), tensorType(key.builder(), shape, ElementType::Float32), key.value());
}

Expr operator+(const Expr& left, const Expr& right) {
  return arithmetic<arith::AddFOp, arith::AddIOp, arith::OrIOp>(left, right);
}
Expr operator-(const Expr& left, const Expr& right) {
  return arithmetic<arith::SubFOp, arith::SubIOp, arith::XOrIOp>(left, right);
}
Expr operator*(const Expr& left, const Expr& right) {
  return arithmetic<arith::MulFOp, arith::MulIOp, arith::AndIOp>(left, right);
}
Expr maximum(const Expr& left, const Expr& right) {
  return arithmetic<arith::MaximumFOp, arith::MaxSIOp, arith::OrIOp>(left, right);
}
Expr minimum(const Expr& left, const Expr& right) {
  return arithmetic<arith::MinimumFOp, arith::MinSIOp, arith::AndIOp>(left, right);
}
Expr operator/(const Expr& left, const Expr& right) {
  return arithmetic<arith::DivFOp, arith::DivSIOp, arith::AndIOp>(left, right);
}
Expr operator%(const Expr& left, const Expr& right) {
  return left.isReal() ? binary<arith::RemFOp>(left, right) : left - left / right * right;
}
Expr operator&(const Expr& left, const Expr& right) { return binary<arith::AndIOp>(left, right); }
Expr operator|(const Expr& left, const Expr& right) { return binary<arith::OrIOp>(left, right); }
Expr operator^(const Expr& left, const Expr& right) { return binary<arith::XOrIOp>(left, right); }
Expr operator>>(const Expr& left, int bits) { return binary<arith::ShRUIOp>(left, left.scalar(bits)); }
Expr operator-(const Expr& operand) {
  return operand.element() == ElementType::Float32 ? unary<arith::NegFOp>(operand) : 0 - operand;
}

Expr operator~(const Expr& operand) { return operand ^ operand.scalar(-1); }

Expr compare(const Expr& left, Comparison comparison, const Expr& right) {
  using Float = arith::CmpFPredicate;
  using Integer = arith::CmpIPredicate;
  constexpr std::array kFloat = {Float::OEQ, Float::UNE, Float::OLT, Float::OLE, Float::OGT, Float::OGE};
  constexpr std::array kInteger = {Integer::eq, Integer::ne, Integer::slt, Integer::sle, Integer::sgt, Integer::sge};
  const auto index = static_cast<size_t>(comparison);
  if (left.element() == ElementType::Float32) return binary<arith::CmpFOp>(left, right, kFloat.at(index));
  if (left.element() == ElementType::Bool)
    return compare(left.to(ElementType::Int32), comparison, right.to(ElementType::Int32));
  return binary<arith::CmpIOp>(left, right, kInteger.at(index));
}

Expr select(const Expr& condition, const Expr& ifTrue, const Expr& ifFalse) {
  const Shape shape = commonShape(condition.shape(), commonShape(ifTrue.shape(), ifFalse.shape()));
  const std::array operands = {condition.expand(shape), ifTrue.expand(shape), ifFalse.expand(shape)};
  return emit<arith::SelectOp>(condition.builder(), operands[0].value(), operands[1].value(), operands[2].value());
}

Expr isNan(const Expr& operand) { return compare(operand, Comparison::NotEqual, operand); }

Expr abs(const Expr& operand) {
  return operand.element() == ElementType::Float32 ? unary<mlir::math::AbsFOp>(operand) : maximum(operand, -operand);
}
Expr cos(const Expr& operand) { return unary<mlir::math::CosOp>(operand); }
Expr erf(const Expr& operand) { return unary<mlir::math::ErfOp>(operand); }
Expr exp(const Expr& operand) { return unary<mlir::math::ExpOp>(operand); }
Expr floor(const Expr& operand) { return unary<mlir::math::FloorOp>(operand); }
Expr log(const Expr& operand) { return unary<mlir::math::LogOp>(operand); }
Expr sin(const Expr& operand) { return unary<mlir::math::SinOp>(operand); }
Expr sqrt(const Expr& operand) { return unary<mlir::math::SqrtOp>(operand); }
Expr tanh(const Expr& operand) { return unary<mlir::math::TanhOp>(operand); }
Expr pow(const Expr& base, const Expr& exponent) { return binary<mlir::math::PowFOp>(requireFloat(base), exponent); }

Expr elementwise(std::string_view op, const std::vector<Expr>& operands) {
  Shape shape;
  for (const Expr& operand : operands) shape = commonShape(shape, operand.shape());
  Builder& builder = operands.front().builder();
  mlir::OperationState state(builder.getLoc(), op);
  for (const Expr& operand : operands) state.addOperands(operand.expand(shape).value());
  state.addTypes(state.operands.front().getType());
  return {builder, builder.OpBuilder::create(state)->getResult(0)};
}

Expr roundTo(const FloatFormat& format, const Expr& operand) {
  const auto rounds = [&](mlir::Operation* op) {
    auto rounding = mlir::dyn_cast_if_present<RoundOp>(op);
    return rounding && rounding.format() == format;
  };
  if (rounds(behindViews(operand.value()).getDefiningOp())) return operand;
  for (mlir::Operation* user : operand.value().getUsers())
    if (rounds(user)) return {operand.builder(), user->getResult(0)};
  return emit<RoundOp>(operand.builder(), requireFloat(operand).value(), format.exponentBits, format.mantissaBits);
}

Expr product(std::string_view einsum, const Expr& left, const Expr& right) {
  const Einsum relation = Einsum::parse(einsum).value();
  const Einsum operands = {relation.inputs, {}};
  if (!operands.mismatch({left.shape(), right.shape()}).empty())
    fail(Status::InvalidInput, "shapes {} and {} cannot be multiplied", left.shape(), right.shape());
  const Shape extents = operands.extents({left.shape(), right.shape()});
  const Shape shape = extentsOf(extents, relation.outputs[0]);
  if (left.isEmpty() || right.isEmpty()) return zeros(left.builder(), shape, left.element());
  const mlir::Type type = tensorType(left.builder(), shape, ElementType::Float32);
  return emit<ProductOp>(left.builder(), type, llvm::StringRef(einsum), requireFloat(left).value(),
                         requireFloat(right).value());
}

Expr lookup(const Einsum& einsum, int dim, const Expr& indices, const Expr& values, const Shape& resultShape,
            bool addsUp) {
  Builder& builder = values.builder();
  if (indices.isEmpty() || elementCount(resultShape) == 0) return zeros(builder, resultShape, values.element());
  if (values.isEmpty()) fail(Status::InvalidInput, "it indexes a tensor that has no elements");
  const mlir::Value positions = indices.to(ElementType::Int64).value();
  const Shape extents = einsum.extents({indices.shape(), values.shape(), resultShape});
  const int64_t terms = addsUp ? elementCount(extentsOf(extents, without(einsum.inputs[0], einsum.outputs[0]))) : 1;
  return addExactly(values, terms, [&](const Expr& reals) {
    return emit<LookupOp>(builder, tensorType(builder, resultShape, ElementType::Float32), einsum.toString(), dim,
                          positions, reals.value());
  });
}

Expr argmax(const Expr& input, int dim) {
  if (!input.isReal() || input.isEmpty()) {
    const Expr top = input.max({dim});
    if (top.isEmpty()) return top.to(ElementType::Int64);
    return argmax(equal(input, top.restore(input.shape(), {dim})).to(ElementType::Float32), dim);
  }
  return emit<ArgmaxOp>(input.builder(), tensorType(input.builder(), shapeWithout(input, {dim}), ElementType::Int64),
                        input.value(), dim);
}

Expr softmax(const Expr& input, int dim, SoftmaxForm form) {
  return emit<SoftmaxOp>(input.builder(), input.value().getType(), requireFloat(input).value(), dim,
                         form == SoftmaxForm::Log, form == SoftmaxForm::Safe);
}

Expr softmaxGrad(const Expr& gradient, const Expr& output, int dim, SoftmaxForm form) {
  return emit<SoftmaxGradOp>(output.builder(), output.value().getType(), gradient.value(), output.value(), dim,
                             form == SoftmaxForm::Log);
}

}  // namespace waferloom::graph
