// Makes each stage hold its weights, and the sums of its gradients, while the micro-batches flow through.
//
//   repeat 1 { for each stage: stream the weights;  total = 0 }
//   repeat n { ...;  total += gradient;  ... }
//   repeat 1 { for each stage: spill add total }
//
// A tied weight is held by each stage that uses it, and their sums meet in external memory.
//
// Needs:  the phases that wl-insert-collectives leaves.
// Leaves: those in a repeat, in which no stream brings the same in every round.
#include <ranges>

#include "passes/grid/conversions.h"
#include "passes/grid/emitter.h"
#include "passes/passes.h"

namespace waferloom {
namespace {

Rectangle rectangleOf(mlir::Value buffer) { return grid::typeOf(buffer).layout.value().rectangle; }

/// A batch that is not split has no repeat yet.
grid::RepeatOp repeatAround(grid::PhaseOp first) {
  if (auto repeat = mlir::dyn_cast<grid::RepeatOp>(first->getParentOp())) return repeat;
  mlir::OpBuilder builder(first);
  mlir::Block& outer = *first->getBlock();
  auto repeat = grid::RepeatOp::create(builder, first.getLoc(), 1, nullptr);
  mlir::Block* body = builder.createBlock(&repeat.getRegion());
  body->getOperations().splice(body->end(), outer.getOperations(), first->getIterator(), outer.end());
  return repeat;
}

class WeightKeeper {
 public:
  explicit WeightKeeper(grid::RepeatOp repeat) : repeat_(repeat), emit_(repeat.getLoc(), repeat) {}

  void run() {
    for (mlir::Operation& op : llvm::make_early_inc_range(*repeat_.getBody())) {
      if (grid::movementKindOf(&op) && isSteady(op.getOperand(0))) {
        loadOnce(&op);
      } else if (auto spill = mlir::dyn_cast<grid::SpillOp>(op);
                 spill && spill.getAdd() && !spill.getDestination().getDefiningOp<grid::PartOp>() &&
                 repeat_.getCount() > 1) {
        sumInPlace(spill);
      }
    }
    emit_.setInsertionPoint(repeat_);
    emitByStage(loads_);
    emit_.setInsertionPointAfter(repeat_);
    emitByStage(unloads_);
  }

 private:
  using OpsByStage = std::map<Rectangle, std::vector<mlir::Operation*>>;

  /// Whether a buffer is the same in every round.
  bool isSteady(mlir::Value buffer) const {
    return buffer.getDefiningOp<grid::ExternalOp>() || loaded_.contains(buffer);
  }

  /// Kernels that want a weight in one layout share it.
  void loadOnce(mlir::Operation* movement) {
    mlir::Value tile = movement->getOperand(1);
    const auto [twin, isNew] =
        tiles_.try_emplace({movement->getOperand(0), tile.getDefiningOp()->getAttr("tensor")}, tile);
    if (!isNew) {
      movement->erase();
      tile.replaceAllUsesWith(twin->second);
      tile.getDefiningOp()->erase();
      return;
    }
    tile.getDefiningOp()->moveBefore(repeat_);
    loaded_.insert(tile);
    loads_[rectangleOf(tile)].push_back(movement);
  }

  void sumInPlace(grid::SpillOp spill) {
    mlir::Value term = spill.getSource();
    BufferType type = grid::typeOf(term);
    const bool isPartial = type.layout.value().partial().has_value();
    type.layout = restingLayout(type, std::nullopt);
    // A kernel adds each term to the total, and kernels are placed by plain splits.
    for (AxisLayout& axis : type.layout->axes) axis.spread = 1;
    emit_.setLoc(spill.getLoc());
    emit_.setInsertionPoint(repeat_);
    const mlir::Value total = emit_.allocate({.shape = type.shape, .layout = type.layout});
    emit_.fillWithIdentity(total, Combine::Sum);
    loads_[type.layout->rectangle].push_back(repeat_->getPrevNode());

    emit_.setInsertionPoint(spill);
    if (isPartial) {
      BufferType complete = grid::typeOf(term);
      complete.layout = restingLayout(complete, std::nullopt);
      emit_.move(MovementKind::Reduce, spill.getSource(), term = emit_.allocate(complete));
    }
    emit_.combineInto(total, emit_.bring(term, *type.layout), Combine::Sum);
    spill.getSourceMutable().assign(total);
    unloads_[type.layout->rectangle].push_back(spill);
  }

  /// Stages that share ports take turns, from the top down. The others work at once.
  void emitByStage(const OpsByStage& stages) {
    if (stages.empty()) return;
    std::vector<Rectangle> order(std::views::keys(stages).begin(), std::views::keys(stages).end());
    std::ranges::stable_sort(order, {}, [](const Rectangle& rectangle) { return rectangle.origin[kY]; });
    emit_.setLoc(repeat_.getLoc());
    mlir::Block* body = emit_.createBlock(&grid::RepeatOp::create(emit_, 1, nullptr).getRegion());
    for (const auto [turn, rectangle] : llvm::enumerate(order)) {
      grid::PhaseOp::create(emit_, 0, turn);
      for (mlir::Operation* op : stages.at(rectangle)) op->moveBefore(body, body->end());
    }
  }

  grid::RepeatOp repeat_;
  GridEmitter emit_;
  llvm::DenseSet<mlir::Value> loaded_;
  llvm::DenseMap<std::pair<mlir::Value, mlir::Attribute>, mlir::Value> tiles_;
  OpsByStage loads_;
  OpsByStage unloads_;
};

}  // namespace

void keepWeights(mlir::ModuleOp module, const CompileOptions& /*options*/) {
  for (grid::ProgramOp program : module.getOps<grid::ProgramOp>()) {
    grid::PhaseOp first;
    program.walk([&](grid::PhaseOp marker) { first = first ? first : marker; });
    if (first) WeightKeeper(repeatAround(first)).run();
  }
}

}  // namespace waferloom
