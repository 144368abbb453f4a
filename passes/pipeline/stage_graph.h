// The stages of a function that has been cut, as plain data.
#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include <set>

#include "passes/grid/dataflow.h"

namespace waferloom {

struct StageGraph {
  explicit StageGraph(mlir::func::FuncOp function);

  /// One for each stage. Their nodes are in the order of `kernelsByStage`.
  std::vector<Dataflow> dataflows;
  /// The pairs of stages between which something passes, the earlier first.
  std::set<std::pair<int, int>> neighbours;
  int64_t microBatches = 1;
};

std::vector<std::vector<mlir::Operation*>> kernelsByStage(mlir::func::FuncOp function);

}  // namespace waferloom
