// Expands composite ops into arithmetic, then turns all arithmetic, broadcasts and reductions into maps.
//
// Needs:  entry points as the frontend records them.
// Leaves: only map, product, lookup, iota and reshape. An iota is read by maps alone.
#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/TypeUtilities.h>

#include <limits>

#include "ir/graph/expr.h"
#include "passes/graph/maps.h"
#include "passes/passes.h"
#include "support/random.h"

namespace waferloom {
namespace {

using graph::Expr;

Expr expand(graph::Builder& builder, graph::SoftmaxOp op) {
  const Expr input(builder, op.getInput());
  const Dims dims = {static_cast<int>(op.getDim())};
  Expr peak = input.max(dims);
  if (op.getSafe()) peak = maximum(peak, peak.scalar(std::numeric_limits<float>::lowest()));
  const Expr shifted = input - peak.restore(input.shape(), dims);
  const Expr weights = exp(shifted);
  Expr total = weights.sum(dims);
  // The largest weight is 1, so this changes only a row with no finite entry.
  if (op.getSafe()) total = maximum(total, total.scalar(1));
  if (op.getLog()) return shifted - log(total).restore(input.shape(), dims);
  return weights * (1 / total).restore(input.shape(), dims);
}

Expr expand(graph::Builder& builder, graph::SoftmaxGradOp op) {
  const Expr gradient(builder, op.getGradient());
  const Expr output(builder, op.getOutput());
  const Dims dims = {static_cast<int>(op.getDim())};
  const Expr total = (op.getLog() ? gradient : gradient * output).sum(dims).restore(output.shape(), dims);
  return op.getLog() ? gradient - exp(output) * total : output * (gradient - total);
}

/// Kernels combine only by sum and maximum, in f32, so the first position is the largest negated one.
Expr expand(graph::Builder& builder, graph::ArgmaxOp op) {
  const Expr input(builder, op.getInput());
  const int dim = static_cast<int>(op.getDim());
  if (input.shape()[dim] > kLargestExactFloat) refuse(op, "has more than 2^24 positions to choose from");
  const Expr isTop = compare(input, graph::Comparison::Equal, input.max({dim}).restore(input.shape(), {dim}));
  const Expr negated = -graph::positions(builder, input.shape(), dim).to(ElementType::Float32);
  const Expr never = input.scalar(-std::numeric_limits<double>::infinity());
  return (-select(isTop | isNan(input), negated, never).max({dim})).to(ElementType::Int64);
}

/// `random::bits`, as graph ops.
Expr randomBits(const Expr& key, const Expr& position) {
  const auto word = [&](uint64_t bits) { return graph::integer(key.builder(), static_cast<int64_t>(bits)); };
  Expr state = key + (position + 1) * word(random::kIncrement);
  state = (state ^ (state >> random::kShifts[0])) * word(random::kMultipliers[0]);
  state = (state ^ (state >> random::kShifts[1])) * word(random::kMultipliers[1]);
  return state ^ (state >> random::kShifts[2]);
}

Expr expand(graph::Builder& builder, graph::RandomOp op) {
  const Expr bits =
      randomBits({builder, op.getKey()}, graph::iota(builder, graph::shapeOf(op))) >> (64 - random::kUniformBits);
  return (bits.to(ElementType::Int32).to(ElementType::Float32) + 0.5) * (1.0 / (1 << random::kUniformBits));
}

mlir::Value expandComposite(graph::Builder& builder, mlir::Operation* op) {
  return llvm::TypeSwitch<mlir::Operation*, mlir::Value>(op)
      .Case<graph::SoftmaxOp, graph::SoftmaxGradOp, graph::ArgmaxOp, graph::RandomOp>(
          [&](auto composite) { return expand(builder, composite).value(); })
      .Default(mlir::Value());
}

mlir::Value elementwiseToMap(graph::Builder& builder, mlir::Operation* op) {
  const Dims dims = allDims(graph::shapeOf(op->getResult(0)).size());
  const Einsum einsum = {std::vector(op->getNumOperands(), dims), {dims}};
  const auto scalarForm = [&](mlir::OpBuilder& body, mlir::ValueRange arguments) -> llvm::SmallVector<mlir::Value> {
    if (auto constant = mlir::dyn_cast<mlir::arith::ConstantOp>(op)) {
      const auto scalar = mlir::cast<mlir::SplatElementsAttr>(constant.getValue()).getSplatValue<mlir::TypedAttr>();
      return {mlir::arith::ConstantOp::create(body, op->getLoc(), scalar)};
    }
    mlir::Operation* scalar = body.clone(*op);
    scalar->setOperands(arguments);
    scalar->getResult(0).setType(mlir::getElementTypeOrSelf(op->getResult(0)));
    return {scalar->getResult(0)};
  };
  return graph::createMap(builder, op->getLoc(), einsum, op->getOperands(), op->getResultTypes(), Combine::Sum,
                          scalarForm)
      .getResult(0);
}

bool isElementwise(mlir::Operation* op) {
  const auto isTensor = [](mlir::Type type) {
    const auto tensor = mlir::dyn_cast<mlir::RankedTensorType>(type);
    return tensor && tensor.hasStaticShape() && graph::toElementType(tensor.getElementType());
  };
  if (op->getNumResults() != 1 || !llvm::all_of(op->getResultTypes(), isTensor) ||
      !llvm::all_of(op->getOperandTypes(), isTensor))
    return false;
  auto constant = mlir::dyn_cast<mlir::arith::ConstantOp>(op);
  return constant ? mlir::isa<mlir::SplatElementsAttr>(constant.getValue())
                  : op->hasTrait<mlir::OpTrait::Scalarizable>();
}

mlir::Value primitiveToMap(graph::Builder& builder, mlir::Operation* op) {
  if (mlir::isa<graph::StructuredOp, graph::ReshapeOp, mlir::func::ReturnOp>(op)) return {};
  if (mlir::isa<graph::IotaOp>(op)) return createCopy(builder, builder.clone(*op)->getResult(0));
  if (auto broadcast = mlir::dyn_cast<graph::BroadcastOp>(op)) {
    const Einsum einsum = {{broadcast.getDims().vec()}, {allDims(broadcast.getType().getRank())}};
    return createCopy(builder, broadcast.getInput(), einsum, broadcast.getType(), Combine::Sum);
  }
  if (auto reduce = mlir::dyn_cast<graph::ReduceOp>(op)) {
    const Dims dims = allDims(reduce.getInput().getType().getRank());
    return createCopy(builder, reduce.getInput(), {{dims}, {without(dims, reduce.getDims().vec())}}, reduce.getType(),
                      reduce.getTakesMax() ? Combine::Max : Combine::Sum);
  }
  if (!isElementwise(op)) refuse(op, "has no lowering to the wafer");
  return elementwiseToMap(builder, op);
}

/// Replaces each op for which `rewrite` gives a value.
void rewriteEach(mlir::func::FuncOp function, mlir::Value (*rewrite)(graph::Builder&, mlir::Operation*)) {
  for (mlir::Operation& op : llvm::make_early_inc_range(function.getOps())) {
    graph::Builder builder(op.getLoc(), &op);
    if (const mlir::Value replacement = rewrite(builder, &op)) {
      op.getResult(0).replaceAllUsesWith(replacement);
      op.erase();
    }
  }
}

/// A tied weight's gradient is a sum of terms from both ends of the backward pass. Adding each to external memory by
/// itself saves holding a weight-sized tensor in SRAM in between.
void addTermsSeparately(mlir::func::FuncOp function) {
  mlir::Operation* results = function.front().getTerminator();
  for (unsigned i = 0; i < results->getNumOperands(); ++i) {
    if (!function.getResultAttr(i, graph::kAddAttr)) continue;
    while (auto sum = results->getOperand(i).getDefiningOp<mlir::arith::AddFOp>()) {
      const unsigned last = results->getNumOperands();
      if (!sum->hasOneUse() || failed(function.insertResult(last, sum.getType(), function.getResultAttrDict(i)))) break;
      results->setOperand(i, sum.getLhs());
      results->insertOperands(last, sum.getRhs());
      sum.erase();
    }
  }
}

/// A weight's gradient is summed in float32 all the way into external memory. Rounding it first, as autograd's cast
/// would, means completing the whole tensor in SRAM.
void addTermsUnrounded(mlir::func::FuncOp function) {
  for (mlir::OpOperand& result : function.front().getTerminator()->getOpOperands()) {
    if (!function.getResultAttr(result.getOperandNumber(), graph::kAddAttr)) continue;
    mlir::OpOperand* use = &result;
    while (use->get().hasOneUse() && graph::behindViews(use->get()) != use->get())
      use = &use->get().getDefiningOp()->getOpOperand(0);
    if (auto rounding = use->get().getDefiningOp<graph::RoundOp>()) use->set(rounding.getInput());
  }
}

}  // namespace

void turnIntoMaps(mlir::func::FuncOp function) { rewriteEach(function, primitiveToMap); }

void decompose(mlir::ModuleOp module, const CompileOptions& /*options*/) {
  for (const mlir::func::FuncOp function : module.getOps<mlir::func::FuncOp>()) {
    eraseUnused(function);
    addTermsSeparately(function);
    addTermsUnrounded(function);
    eraseUnused(function);
    rewriteEach(function, expandComposite);
    turnIntoMaps(function);
  }
}

}  // namespace waferloom
