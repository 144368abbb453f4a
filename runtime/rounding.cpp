#include "runtime/rounding.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>

#include <limits>

#include "ir/graph/ops.h"

namespace waferloom {
namespace {

mlir::Value roundedOnHost(graph::RoundOp op) {
  using namespace mlir::arith;
  constexpr int kFloatMantissaBits = std::numeric_limits<float>::digits - 1;
  const FloatFormat format = op.format();
  const int droppedBits = kFloatMantissaBits - format.mantissaBits;
  mlir::ImplicitLocOpBuilder builder(op.getLoc(), op);
  const auto word = [&](int bits) -> mlir::Value {
    return ConstantOp::create(builder, builder.getI32IntegerAttr(bits));
  };
  const auto real = [&](double number) -> mlir::Value {
    return ConstantOp::create(builder, builder.getF32FloatAttr(static_cast<float>(number)));
  };
  const auto where = [&](mlir::Value left, CmpFPredicate holds, mlir::Value right, mlir::Value then,
                         mlir::Value otherwise) -> mlir::Value {
    return SelectOp::create(builder, CmpFOp::create(builder, holds, left, right), then, otherwise);
  };
  const mlir::Value magnitude = mlir::math::AbsFOp::create(builder, op.getInput());

  // Adding just under half of the last kept place, and one more if that place is odd, sends ties to even.
  mlir::Value bits = BitcastOp::create(builder, builder.getI32Type(), magnitude);
  const mlir::Value kept = ShRUIOp::create(builder, bits, word(droppedBits));
  const mlir::Value isOdd = AndIOp::create(builder, kept, word(1));
  bits = AddIOp::create(builder, bits, word((1 << (droppedBits - 1)) - 1));
  bits = AddIOp::create(builder, bits, isOdd);
  bits = AndIOp::create(builder, bits, word(-(1 << droppedBits)));
  mlir::Value rounded = BitcastOp::create(builder, builder.getF32Type(), bits);

  // With float32's own exponent, those bits are already right for subnormals and overflow.
  if (format.smallestNormal() > std::numeric_limits<float>::min()) {
    // The float32 numbers next to `anchor` are as far apart as the format's subnormals, so the sum does the rounding.
    const mlir::Value anchor = real(std::ldexp(format.smallestNormal(), droppedBits));
    const mlir::Value subnormal = SubFOp::create(builder, AddFOp::create(builder, magnitude, anchor), anchor);
    rounded = where(magnitude, CmpFPredicate::OLT, real(format.smallestNormal()), subnormal, rounded);
    const mlir::Value infinity = real(std::numeric_limits<double>::infinity());
    rounded = where(rounded, CmpFPredicate::OGT, real(format.largest()), infinity, rounded);
  }
  rounded = where(magnitude, CmpFPredicate::UNO, magnitude, magnitude, rounded);
  return mlir::math::CopySignOp::create(builder, rounded, op.getInput());
}

}  // namespace

void expandRounding(mlir::ModuleOp routine) {
  routine.walk([](graph::RoundOp op) {
    op.replaceAllUsesWith(roundedOnHost(op));
    op.erase();
  });
}

}  // namespace waferloom
