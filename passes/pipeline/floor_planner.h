// Gives each stage its rectangle. The placer does the sizing and packing; this gives it the stages' shapes.
#pragma once

#include "passes/cost/stage_costs.h"
#include "passes/pipeline/stage_graph.h"
#include "passes/pipeline/stage_shapes.h"
#include "passes/placer/problem.h"

namespace waferloom {

struct PlacedStage {
  Rectangle rectangle;
  StageShape shape;
};

class FloorPlanner {
 public:
  /// `function` has been cut into stages. It is not needed afterwards.
  FloorPlanner(mlir::func::FuncOp function, CompileOptions options);
  FloorPlanner(const FloorPlanner&) = delete;
  FloorPlanner& operator=(const FloorPlanner&) = delete;

  /// Of a whole batch, from the stages' areas alone. Absent if those do not fit.
  std::optional<double> roughCycles() const;
  /// Weights, gradients and activations in flight, each held once.
  double evenBytes() const;

  /// Absent if no packing is found.
  std::optional<std::vector<PlacedStage>> place();
  /// Makes the next `place` allow for how far the finished program was from what `stages` promised.
  void learn(const std::vector<PlacedStage>& stages, const std::vector<StageCost>& costs);

 private:
  struct Correction {
    double computeFactor = 1;
    /// For code, and for what the price overlooks.
    int64_t bytes = 0;
  };
  using Corrections = llvm::DenseMap<const StageLayouts*, Correction>;
  struct Stage {
    StageShapes* kind = nullptr;
    /// Its number among the members of that.
    size_t member = 0;
    Correction untried;
    Corrections corrections;

    Correction correctionFor(const StageShape& shape) const { return corrections.lookup_or(shape.layouts, untried); }
  };

  double tickCount() const;
  bool fits(const Stage& stage, const StageShape& shape) const;
  double tickCyclesOf(const Stage& stage, const StageShape& shape) const;
  const StageShape& smallestShapeOf(const Stage& stage, double tickCycles) const;
  /// Without its weights.
  placer::Problem problem() const;
  placer::Weights weightsAt(double tickCycles) const;
  void fillInShapes(double tickCycles);

  CompileOptions options_;
  StageGraph graph_;
  std::deque<StageShapes> kinds_;
  std::vector<Stage> stages_;
  std::optional<double> leastTickCycles_;
};

/// Sets `grid.placement` and `grid.why` on the kernels of a function that has been cut as the planner's was.
void applyFloorPlan(mlir::func::FuncOp function, const std::vector<PlacedStage>& stages);

}  // namespace waferloom
