// Gives each stage of a pipeline its rectangle, and each kernel its layout there (passes/pipeline/floor_planner.h).
// A whole compile does that several times, each allowing for what the last one overlooked.
//
// Needs:  the stages from wl-cut-stages.
// Leaves: `grid.placement` and `grid.why` on every kernel that runs on the wafer.
#include "passes/graph/residence.h"
#include "passes/passes.h"
#include "passes/pipeline/floor_planner.h"

namespace waferloom {

void placeStages(mlir::ModuleOp module, const CompileOptions& options) {
  requireGridOnWafer(options);
  for (mlir::func::FuncOp function : llvm::make_filter_range(module.getOps<mlir::func::FuncOp>(), readsBatch)) {
    FloorPlanner planner(function, options);
    const std::optional<std::vector<PlacedStage>> stages = planner.place();
    if (!stages)
      fail(Status::DoesNotFit, "the stages of '{}' do not fit on a {} grid; use a smaller micro-batch or fewer stages",
           function.getName().str(), toString(options.widestGrid()));
    applyFloorPlan(function, *stages);
  }
}

}  // namespace waferloom
