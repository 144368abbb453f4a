// Builds graph ops as ordinary arithmetic: `x * (1 + erf(x / sqrt2)) * 0.5` emits the ops that it reads as.
#pragma once

#include <mlir/IR/Builders.h>

#include "ir/program/executable.h"
#include "support/float_format.h"

namespace waferloom::graph {

using Builder = mlir::ImplicitLocOpBuilder;

/// A tensor value, with the builder that further ops on it go to.
class Expr {
 public:
  Expr(Builder& builder, mlir::Value value) : builder_(&builder), value_(value) {}

  Builder& builder() const { return *builder_; }
  mlir::Value value() const { return value_; }
  Shape shape() const;
  int rank() const { return static_cast<int>(shape().size()); }
  ElementType element() const;
  bool isReal() const { return element() == ElementType::Float32; }
  /// Such a tensor is never computed: whatever is made from it folds into a constant.
  bool isEmpty() const { return std::ranges::count(shape(), 0) > 0; }

  /// A scalar of this tensor's element type.
  Expr scalar(double number) const;
  Expr to(ElementType target) const;

  Expr reshape(const Shape& target) const;
  /// Dimension i becomes dimension `dims[i]` of `target`; the others repeat it.
  Expr broadcast(const Shape& target, const Dims& dims) const;
  /// Broadcasts as NumPy does.
  Expr expand(const Shape& target) const;
  /// Gives a reduction's result back the dimensions, `dims` of `target`, that it lost.
  Expr restore(const Shape& target, const Dims& dims) const;

  /// Integers are summed exactly, and booleans by "or".
  Expr sum(const Dims& dims) const;
  Expr mean(const Dims& dims) const;
  Expr max(const Dims& dims) const;

 private:
  Builder* builder_;
  mlir::Value value_;
};

Expr constant(Builder& builder, double number);
Expr integer(Builder& builder, int64_t number, ElementType element = ElementType::Int64);
Expr zeros(Builder& builder, const Shape& shape, ElementType element);
Expr iota(Builder& builder, const Shape& shape);
/// Each element's position along `dim`.
Expr positions(Builder& builder, const Shape& shape, int dim);
Expr random(const Expr& key, const Shape& shape);

// Operands broadcast as in NumPy and must have the same element type.
Expr operator+(const Expr& left, const Expr& right);
Expr operator-(const Expr& left, const Expr& right);
Expr operator*(const Expr& left, const Expr& right);
/// On integers it rounds towards zero, and a divisor of zero gives zero.
Expr operator/(const Expr& left, const Expr& right);
/// It has the sign of `left`.
Expr operator%(const Expr& left, const Expr& right);
Expr operator&(const Expr& left, const Expr& right);
Expr operator|(const Expr& left, const Expr& right);
Expr operator^(const Expr& left, const Expr& right);
/// Shifts in zeros.
Expr operator>>(const Expr& left, int bits);
Expr operator-(const Expr& operand);
Expr operator~(const Expr& operand);
Expr maximum(const Expr& left, const Expr& right);
Expr minimum(const Expr& left, const Expr& right);

inline Expr operator+(const Expr& left, double right) { return left + left.scalar(right); }
inline Expr operator-(const Expr& left, double right) { return left - left.scalar(right); }
inline Expr operator*(const Expr& left, double right) { return left * left.scalar(right); }
inline Expr operator/(const Expr& left, double right) { return left / left.scalar(right); }
inline Expr operator-(double left, const Expr& right) { return right.scalar(left) - right; }
inline Expr operator/(double left, const Expr& right) { return right.scalar(left) / right; }

enum class Comparison : unsigned char { Equal, NotEqual, Less, LessOrEqual, Greater, GreaterOrEqual };
Expr compare(const Expr& left, Comparison comparison, const Expr& right);
Expr select(const Expr& condition, const Expr& ifTrue, const Expr& ifFalse);
Expr isNan(const Expr& operand);

inline Expr operator<(const Expr& left, const Expr& right) { return compare(left, Comparison::Less, right); }
inline Expr operator>(const Expr& left, const Expr& right) { return compare(left, Comparison::Greater, right); }
inline Expr operator<=(const Expr& left, const Expr& right) { return compare(left, Comparison::LessOrEqual, right); }
inline Expr operator>=(const Expr& left, const Expr& right) { return compare(left, Comparison::GreaterOrEqual, right); }
inline Expr equal(const Expr& left, const Expr& right) { return compare(left, Comparison::Equal, right); }

inline Expr operator<(const Expr& left, double right) { return left < left.scalar(right); }
inline Expr operator>(const Expr& left, double right) { return left > left.scalar(right); }
inline Expr operator<=(const Expr& left, double right) { return left <= left.scalar(right); }
inline Expr operator>=(const Expr& left, double right) { return left >= left.scalar(right); }
inline Expr equal(const Expr& left, double right) { return equal(left, left.scalar(right)); }
inline Expr select(const Expr& condition, const Expr& ifTrue, double ifFalse) {
  return select(condition, ifTrue, ifTrue.scalar(ifFalse));
}

Expr abs(const Expr& operand);
Expr cos(const Expr& operand);
Expr erf(const Expr& operand);
Expr exp(const Expr& operand);
Expr floor(const Expr& operand);
Expr log(const Expr& operand);
Expr sin(const Expr& operand);
Expr sqrt(const Expr& operand);
Expr tanh(const Expr& operand);
Expr pow(const Expr& base, const Expr& exponent);
/// Any element-wise op of upstream's whose result has the type of its operands, such as "math.atan2".
Expr elementwise(std::string_view op, const std::vector<Expr>& operands);
/// Rounds each tensor once, however often it is asked to.
Expr roundTo(const FloatFormat& format, const Expr& operand);

Expr product(std::string_view einsum, const Expr& left, const Expr& right);
/// For values of any type. `addsUp` is whether several of them may go to one element of the result.
Expr lookup(const Einsum& einsum, int dim, const Expr& indices, const Expr& values, const Shape& resultShape,
            bool addsUp = false);
Expr argmax(const Expr& input, int dim);

enum class SoftmaxForm : unsigned char { Plain, Safe, Log };
Expr softmax(const Expr& input, int dim, SoftmaxForm form);
Expr softmaxGrad(const Expr& gradient, const Expr& output, int dim, SoftmaxForm form);

}  // namespace waferloom::graph
