// Marks the products that skip a part of their work: the zeros of a sparse weight, and the tokens that did not choose
// an expert. Both would only add zeros, so the values stay the same.
//
// Needs:  the ops that wl-fuse leaves, and the shares in `CompileOptions::weightUses`.
// Leaves: `graph.nonzero` and `graph.routed` on the products that read such a weight or give its gradient.
#include "passes/graph/residence.h"
#include "passes/passes.h"

namespace waferloom {
namespace {

mlir::StringAttr weightNameOf(mlir::func::FuncOp function, graph::ProductOp product) {
  for (mlir::Value input : product.getOperands()) {
    if (roundsAWeight(input.getDefiningOp())) input = input.getDefiningOp()->getOperand(0);
    if (const auto weight = mlir::dyn_cast<mlir::BlockArgument>(input); weight && !isBatch(weight))
      return function.getArgAttrOfType<mlir::StringAttr>(weight.getArgNumber(), graph::kNameAttr);
  }
  if (!product->hasOneUse() || hasReaders(product)) return {};
  return function.getResultAttrOfType<mlir::StringAttr>(product->use_begin()->getOperandNumber(), graph::kNameAttr);
}

}  // namespace

void skipZeros(mlir::ModuleOp module, const CompileOptions& options) {
  if (options.weightUses.empty()) return;
  mlir::Builder builder(module.getContext());
  for (mlir::func::FuncOp function : llvm::make_filter_range(module.getOps<mlir::func::FuncOp>(), readsBatch))
    for (graph::ProductOp product : function.getOps<graph::ProductOp>()) {
      const mlir::StringAttr name = weightNameOf(function, product);
      const auto use = name ? options.weightUses.find(name.str()) : options.weightUses.end();
      if (use == options.weightUses.end()) continue;
      const auto [nonzeroShare, routedShare] = use->second;
      if (nonzeroShare < 1) product->setAttr(graph::kNonzeroAttr, builder.getF64FloatAttr(nonzeroShare));
      if (routedShare < 1) product->setAttr(graph::kRoutedAttr, builder.getF64FloatAttr(routedShare));
    }
}

}  // namespace waferloom
