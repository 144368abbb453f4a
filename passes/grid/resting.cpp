#include "passes/grid/resting.h"

#include "ir/grid/ops.h"
#include "passes/graph/residence.h"
#include "passes/grid/conversions.h"

namespace waferloom {
namespace {

/// Absent if the reader is not a kernel on the wafer.
std::optional<Layout> neededBy(mlir::OpOperand& use) {
  auto kernel = mlir::dyn_cast<graph::StructuredOp>(use.getOwner());
  const std::optional<Layout> placement = kernel ? placementOf(kernel) : std::nullopt;
  if (!placement) return std::nullopt;
  const Einsum einsum = kernel.relation();
  return operandLayout(*placement, einsum.extents(graph::shapesOf(kernel)), einsum.inputs[use.getOperandNumber()]);
}

/// Of a kernel on the wafer. It may be partial.
Layout producedLayout(mlir::OpResult result) {
  auto kernel = mlir::cast<graph::StructuredOp>(result.getOwner());
  auto map = mlir::dyn_cast<graph::MapOp>(result.getOwner());
  const Einsum einsum = kernel.relation();
  return resultLayout(placementOf(kernel).value(), einsum.extents(graph::shapesOf(kernel)),
                      einsum.outputs[result.getResultNumber()], map && map.getTakesMax() ? Combine::Max : Combine::Sum);
}

/// In a pipeline, by the readers in its own stage.
std::optional<Layout> neededFirst(mlir::Value tensor) {
  const auto stageOf = [](mlir::Operation* op) { return op->getDiscardableAttr(grid::kStageAttr); };
  mlir::OpOperand* first = nullptr;
  mlir::Operation* firstPlace = nullptr;
  for (mlir::OpOperand& use : tensor.getUses()) {
    if (!mlir::isa<graph::StructuredOp>(use.getOwner())) continue;
    if (stageOf(use.getOwner()) != stageOf(tensor.getDefiningOp())) continue;
    mlir::Operation* place = tensor.getParentBlock()->findAncestorOpInBlock(*use.getOwner());
    if (first == nullptr || place->isBeforeInBlock(firstPlace)) std::tie(first, firstPlace) = std::pair(&use, place);
  }
  return first != nullptr ? neededBy(*first) : std::nullopt;
}

Layout restingLayoutOfMerged(graph::BlocksOp blocks, mlir::OpResult result) {
  const unsigned number = result.getResultNumber();
  Layout layout = restingLayoutOf(blocks.getBodies().front().front().getTerminator()->getOperand(number));
  // A kernel adds each block to the total, and kernels are placed by plain splits.
  for (AxisLayout& axis : layout.axes) axis.spread = 1;
  if (blocks.combineOf(number)) return layout;
  // Each block has to move anyway, so it may as well go where it is wanted, but without the copies.
  std::optional<Layout> wanted = neededFirst(result);
  if (wanted) wanted = landingLayout(bufferTypeOf(result, wanted));
  const auto bytesUnder = [&](const Layout& candidate) { return bufferTypeOf(result, candidate).slotBytes(); };
  return wanted && bytesUnder(*wanted) <= 2 * bytesUnder(layout) ? *wanted : layout;
}

/// Whether a use by a terminator ends in external memory, and whether it is added to what is there.
struct Exit {
  bool isExternal = false;
  bool adds = false;
};

Exit exitOf(mlir::OpOperand& use) {
  mlir::Operation* owner = use.getOwner()->getParentOp();
  const unsigned number = use.getOperandNumber();
  if (auto function = mlir::dyn_cast<mlir::func::FuncOp>(owner))
    return {true, function.getResultAttr(number, graph::kAddAttr) != nullptr};
  return {leavesBlockwise(owner->getResult(number)), mlir::cast<graph::BlocksOp>(owner).combineOf(number).has_value()};
}

}  // namespace

std::optional<Layout> placementOf(mlir::Operation* op) {
  const auto placement = mlir::dyn_cast_if_present<grid::LayoutAttr>(op->getDiscardableAttr(grid::kPlacementAttr));
  return placement ? std::optional(placement.getValue()) : std::nullopt;
}

Layout restingLayoutOf(mlir::Value tensor) {
  const auto result = mlir::cast<mlir::OpResult>(tensor);
  mlir::Operation* source = result.getOwner();
  if (mlir::isa<graph::TakeOp>(source)) return restingLayoutOf(source->getOperand(0));
  if (mlir::isa<graph::FetchOp>(source)) return placementOf(source).value();
  if (auto blocks = mlir::dyn_cast<graph::BlocksOp>(source)) return restingLayoutOfMerged(blocks, result);
  const Layout produced = producedLayout(result);
  return produced.partial() ? restingLayout(bufferTypeOf(tensor, produced), neededFirst(tensor)) : produced;
}

bool leavesBlockwise(mlir::OpResult result) {
  auto blocks = mlir::cast<graph::BlocksOp>(result.getOwner());
  const std::optional<Combine> combine = blocks.combineOf(result.getResultNumber());
  return blocks.getSamples() || llvm::all_of(result.getUses(), [&](mlir::OpOperand& use) {
           if (auto spill = mlir::dyn_cast<graph::SpillOp>(use.getOwner())) return spill.getBlockwise();
           if (!use.getOwner()->hasTrait<mlir::OpTrait::IsTerminator>()) return false;
           const Exit exit = exitOf(use);
           return exit.isExternal && (!combine || (combine == Combine::Sum && exit.adds));
         });
}

bool rests(mlir::OpResult result) {
  if (mlir::isa<graph::BlocksOp>(result.getOwner())) return !leavesBlockwise(result);
  return llvm::any_of(result.getUses(), [](mlir::OpOperand& use) {
    return !use.getOwner()->hasTrait<mlir::OpTrait::IsTerminator>() || !exitOf(use).isExternal;
  });
}

}  // namespace waferloom
