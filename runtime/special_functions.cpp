// The coefficients go from the highest power. They give the least largest relative error, by Lawson's iteration.
#include "runtime/special_functions.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>

#include <array>

namespace waferloom {
namespace {

using namespace mlir::arith;
using namespace mlir::math;
using Builder = mlir::ImplicitLocOpBuilder;

mlir::Value real(Builder& builder, float number) {
  return ConstantOp::create(builder, builder.getF32FloatAttr(number));
}

mlir::Value polynomial(Builder& builder, llvm::ArrayRef<float> coefficients, mlir::Value x) {
  mlir::Value sum = real(builder, coefficients.front());
  for (const float coefficient : coefficients.drop_front())
    sum = FmaOp::create(builder, sum, x, real(builder, coefficient));
  return sum;
}

/// u / sqrt(1 + u^2), where u is an odd polynomial in x. That form tends to 1 by itself, and damps the polynomial's
/// error where it grows. MLIR's own chooses among three, and with vectors the choosing takes most of its time.
mlir::Value errorFunction(Builder& builder, mlir::Value x) {
  // Of u / x in x^2, on [0, 4.2].
  constexpr std::array kCoefficients = {2.19135842e-07F, -1.5992581e-06F, 2.51695328e-05F,
                                        9.3183553e-05F,  0.0014604684F,   0.0125895534F,
                                        0.0804803893F,   0.342219681F,    1.12837923F};
  // From here on the result is exactly 1. A NaN passes.
  constexpr float kSaturation = 5;
  for (const auto& [beyond, bound] : {std::pair(CmpFPredicate::OGT, real(builder, kSaturation)),
                                      std::pair(CmpFPredicate::OLT, real(builder, -kSaturation))})
    x = SelectOp::create(builder, CmpFOp::create(builder, beyond, x, bound), bound, x);
  const mlir::Value u = MulFOp::create(builder, polynomial(builder, kCoefficients, MulFOp::create(builder, x, x)), x);
  return DivFOp::create(builder, u, SqrtOp::create(builder, FmaOp::create(builder, u, u, real(builder, 1))));
}

/// 1 - 2 / (e^2x + 1), but for small x. Near 1 that is rounded only once, which the gradient 1 - y^2 needs: MLIR's
/// own is several units in the last place off there.
mlir::Value hyperbolicTangent(Builder& builder, mlir::Value signedX) {
  constexpr float kSmall = 0.75;
  // Of (tanh x - x) / x^3 in x^2, below that.
  constexpr std::array kCoefficients = {-0.0047694291F, 0.0196648389F, -0.0533902273F, 0.133265212F, -0.333330691F};
  const mlir::Value x = AbsFOp::create(builder, signedX);
  const mlir::Value square = MulFOp::create(builder, x, x);
  const mlir::Value cube = MulFOp::create(builder, square, x);
  const mlir::Value nearZero = FmaOp::create(builder, polynomial(builder, kCoefficients, square), cube, x);

  const mlir::Value one = real(builder, 1);
  const mlir::Value growth = ExpOp::create(builder, AddFOp::create(builder, x, x));
  const mlir::Value rest = DivFOp::create(builder, real(builder, 2), AddFOp::create(builder, growth, one));
  const mlir::Value nearOne = SubFOp::create(builder, one, rest);

  const mlir::Value isSmall = CmpFOp::create(builder, CmpFPredicate::OLT, x, real(builder, kSmall));
  return CopySignOp::create(builder, SelectOp::create(builder, isSmall, nearZero, nearOne), signedX);
}

template <typename Op>
void expand(mlir::ModuleOp routine, mlir::Value (*formula)(Builder&, mlir::Value)) {
  routine.walk([&](Op op) {
    Builder builder(op.getLoc(), op);
    op.replaceAllUsesWith(formula(builder, op.getOperand()));
    op.erase();
  });
}

}  // namespace

void expandSpecialFunctions(mlir::ModuleOp routine) {
  expand<ErfOp>(routine, errorFunction);
  expand<TanhOp>(routine, hyperbolicTangent);
}

}  // namespace waferloom
