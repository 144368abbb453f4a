// erf(x) = u / sqrt(1 + u^2), where u is an odd polynomial in x. That form tends to 1 by itself, and damps the
// polynomial's error where it grows.
#include "runtime/error_function.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>

#include <array>

namespace waferloom {
namespace {

/// Of u / x in x^2, from the highest power: the least largest relative error of erf on [0, 4.2], by Lawson's iteration.
constexpr std::array kErfCoefficients = {2.19135842e-07F, -1.5992581e-06F, 2.51695328e-05F,
                                         9.3183553e-05F,  0.0014604684F,   0.0125895534F,
                                         0.0804803893F,   0.342219681F,    1.12837923F};
/// From here on the result is exactly 1.
constexpr float kErfSaturation = 5;

mlir::Value erfOnHost(mlir::math::ErfOp op) {
  using namespace mlir::arith;
  using mlir::math::FmaOp;
  mlir::ImplicitLocOpBuilder builder(op.getLoc(), op);
  const auto real = [&](float number) -> mlir::Value {
    return ConstantOp::create(builder, builder.getF32FloatAttr(number));
  };
  // A NaN passes.
  mlir::Value x = op.getOperand();
  for (const auto& [beyond, bound] :
       {std::pair(CmpFPredicate::OGT, real(kErfSaturation)), std::pair(CmpFPredicate::OLT, real(-kErfSaturation))})
    x = SelectOp::create(builder, CmpFOp::create(builder, beyond, x, bound), bound, x);

  const mlir::Value square = MulFOp::create(builder, x, x);
  mlir::Value polynomial = real(kErfCoefficients.front());
  for (const float coefficient : llvm::drop_begin(kErfCoefficients))
    polynomial = FmaOp::create(builder, polynomial, square, real(coefficient));
  const mlir::Value u = MulFOp::create(builder, polynomial, x);
  return DivFOp::create(builder, u, mlir::math::SqrtOp::create(builder, FmaOp::create(builder, u, u, real(1))));
}

}  // namespace

void expandErrorFunction(mlir::ModuleOp routine) {
  routine.walk([](mlir::math::ErfOp op) {
    op.replaceAllUsesWith(erfOnHost(op));
    op.erase();
  });
}

}  // namespace waferloom
