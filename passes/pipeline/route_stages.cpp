// Moves all that enters or leaves a stage out of its phases, to between the ticks, so that no stage waits for another
// while it could compute. Each pair of ends gets a phase, with a route and a turn (passes/pipeline/negotiation.h).
// What then waits between two phases gets a copy for each micro-batch that is in flight.
//
// Needs:  the repeats that wl-keep-weights leaves.
// Leaves: phases that either compute on one rectangle, or move tensors between two.
#include "ir/grid/ops.h"
#include "ir/program/phases.h"
#include "passes/cost/cycles.h"
#include "passes/passes.h"
#include "passes/pipeline/negotiation.h"
#include "passes/pipeline/schedule.h"

namespace waferloom {
namespace {

class StageRouter {
 public:
  StageRouter(grid::RepeatOp repeat, const Wafer& wafer) : repeat_(repeat), wafer_(wafer) {}

  void run() {
    sortOut();
    for (const auto [booking, ops] : llvm::zip(negotiateRoutes(transfers_), transferred_)) {
      ops.phase.turn = kFirstTransferTurn + booking.turn;
      if (booking.columnsFirst)
        for (mlir::Operation* op : ops.ops) mlir::cast<grid::ReshardOp>(op).setColumnsFirst(true);
      phases_.push_back(std::move(ops));
    }
    std::ranges::stable_sort(phases_, {}, &PhaseOps::phase);
    auto builder = mlir::OpBuilder::atBlockEnd(repeat_.getBody());
    for (const auto& [phase, ops] : phases_) {
      if (ops.empty()) continue;
      grid::PhaseOp::create(builder, repeat_.getLoc(), phase.lag, phase.turn);
      for (mlir::Operation* op : ops) op->moveBefore(repeat_.getBody(), repeat_.getBody()->end());
    }
    countCopies();
  }

 private:
  struct PhaseOps {
    Phase phase;
    std::vector<mlir::Operation*> ops;
  };

  /// Leaves the declarations where they are, which ends up before all phases.
  void sortOut() {
    size_t latest = 0;
    for (mlir::Operation& op : llvm::make_early_inc_range(*repeat_.getBody())) {
      if (auto marker = mlir::dyn_cast<grid::PhaseOp>(op)) {
        phases_.push_back({marker.phase()});
        marker.erase();
      } else if (grid::isKernel(&op) && !op.hasAttr("placement")) {
        // Beside external memory, it combines what has just been spilled.
        transferred_.at(latest).ops.push_back(&op);
      } else if (grid::movementKindOf(&op) && leavesItsRectangle(op)) {
        latest = addTransfer(op);
      } else if (!grid::declaresBuffer(&op)) {
        phases_.back().ops.push_back(&op);
      }
    }
  }

  static bool leavesItsRectangle(mlir::Operation& movement) {
    const BufferType from = grid::typeOf(movement.getOperand(0));
    const BufferType to = grid::typeOf(movement.getOperand(1));
    return endOf(from, to) != endOf(to, from);
  }

  size_t addTransfer(mlir::Operation& movement) {
    BufferType from = grid::typeOf(movement.getOperand(0));
    BufferType to = grid::typeOf(movement.getOperand(1));
    const int64_t lag = phases_.back().phase.lag - (to.layout ? 1 : 0);
    const auto [entry, isNew] = numbers_.try_emplace({lag, endOf(from, to), endOf(to, from)}, transfers_.size());
    if (isNew) {
      transfers_.push_back({endOf(from, to), endOf(to, from)});
      transferred_.push_back({{lag}});
    }
    transferred_[entry->second].ops.push_back(&movement);
    auto& [rowsFirst, columnsFirst] = transfers_[entry->second].cycles;
    rowsFirst += movementCost(wafer_, from, to).total();
    if (mlir::isa<grid::ReshardOp>(movement)) {
      for (BufferType* type : {&from, &to}) type->layout = transposed(type->layout.value());
      columnsFirst += movementCost(wafer_, from, to).total();
    } else {
      columnsFirst = std::numeric_limits<double>::infinity();
    }
    return entry->second;
  }

  void countCopies() {
    llvm::DenseMap<mlir::Value, Phase> writers;
    for (const auto& [phase, ops] : phases_)
      for (mlir::Operation* op : ops)
        for (const mlir::Value buffer : op->getOperands()) {
          auto alloc = buffer.getDefiningOp<grid::AllocOp>();
          if (!alloc || alloc->getParentOp() != repeat_) continue;
          const Phase writer = writers.try_emplace(buffer, phase).first->second;
          BufferType type = grid::typeOf(buffer);
          const int64_t needed = copiesBetween(writer, phase, static_cast<int64_t>(repeat_.getCount()));
          if (needed <= std::exchange(type.copies, needed)) continue;
          alloc.setTensorAttr(grid::TensorAttr::get(alloc.getContext(), type));
        }
  }

  grid::RepeatOp repeat_;
  const Wafer& wafer_;
  std::vector<PhaseOps> phases_;
  /// By their lag and their two ends.
  std::map<std::tuple<int64_t, Rectangle, Rectangle>, size_t> numbers_;
  std::vector<StageTransfer> transfers_;
  std::vector<PhaseOps> transferred_;
};

}  // namespace

void routeStages(mlir::ModuleOp module, const CompileOptions& options) {
  for (grid::ProgramOp program : module.getOps<grid::ProgramOp>())
    for (grid::RepeatOp repeat : program.getOps<grid::RepeatOp>())
      if (llvm::any_of(repeat.getOps<grid::PhaseOp>(), std::mem_fn(&grid::PhaseOp::getDraft)))
        StageRouter(repeat, options.wafer).run();
}

}  // namespace waferloom
