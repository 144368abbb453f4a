// Cuts the kernels of a micro-batch into the stages of a pipeline (passes/pipeline/layers.h).
//
// Needs:  the ops that wl-split-batch leaves, with micro-batches of one size.
// Leaves: `grid.stage` and `grid.phase` on every kernel that runs on the wafer, and those in the order of their phases.
#include "ir/grid/ops.h"
#include "passes/graph/residence.h"
#include "passes/passes.h"
#include "passes/pipeline/layers.h"
#include "passes/pipeline/schedule.h"

namespace waferloom {
namespace {

void cutFunction(mlir::func::FuncOp function, const CompileOptions& options) {
  hoistPreparations(function);
  const llvm::SmallVector<mlir::Block*> bodies = bodiesOnWafer(function);
  if (bodies.size() > 1) fail(Status::Unsupported, "a pipeline's micro-batches must all have one size");
  const LayerLine line(function, options);
  const int64_t stages = options.stages.value_or(line.mostStages());
  if (stages > line.mostStages())
    fail(Status::InvalidInput, "the model cannot be cut into {} stages, since each needs {}; ask for at most {}",
         stages, stages > options.peCount() ? "a PE" : "a product or an embedding", line.mostStages());

  const std::vector<int> cuts = line.cutInto(stages);
  mlir::Builder builder(function.getContext());
  std::multimap<Phase, mlir::Operation*> inOrder;
  for (const auto& [kernel, place, isBackward] : line.members()) {
    const int64_t stage = std::ranges::upper_bound(cuts, place) - cuts.begin();
    const Phase phase = phaseOf(stage, stages, isBackward);
    kernel->setAttr(grid::kStageAttr, builder.getI64IntegerAttr(stage));
    kernel->setAttr(grid::kPhaseAttr, builder.getDenseI64ArrayAttr({phase.lag, phase.turn}));
    inOrder.emplace(phase, kernel);
  }
  for (const auto& [phase, kernel] : inOrder) kernel->moveBefore(bodies.front()->getTerminator());
}

}  // namespace

void cutStages(mlir::ModuleOp module, const CompileOptions& options) {
  for (const mlir::func::FuncOp function : llvm::make_filter_range(module.getOps<mlir::func::FuncOp>(), readsBatch))
    cutFunction(function, options);
}

}  // namespace waferloom
