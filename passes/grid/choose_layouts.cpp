// Decides where each kernel runs, under the weight-streaming strategy. Those on the wafer (passes/graph/residence.h)
// have one rectangle, which they use one after another.
//
// Needs:  the ops that wl-cut-blocks leaves.
// Leaves: `grid.placement` and `grid.why` on every kernel that runs on the wafer.
#include <bit>
#include <set>

#include "ir/grid/ops.h"
#include "passes/graph/residence.h"
#include "passes/grid/layout_search.h"
#include "passes/passes.h"

namespace waferloom {
namespace {

/// A smaller rectangle is preferred while its step is at most this much slower than the fastest.
constexpr double kTolerableSlowdown = 1.01;

class DataflowBuilder {
 public:
  explicit DataflowBuilder(mlir::func::FuncOp function) : samples_(function) {
    for (mlir::Block* body : bodiesOnWafer(function)) {
      body_ = body;
      auto microBatches = mlir::dyn_cast<graph::BlocksOp>(body->getParentOp());
      add(*body, microBatches ? microBatches.roundsOf(*body->getParent()) : 1);
    }
  }

  Dataflow dataflow;
  /// One for each node.
  std::vector<mlir::Operation*> kernels;

 private:
  void add(mlir::Block& block, int64_t rounds) {
    for (mlir::Operation& op : block) {
      if (auto blocks = mlir::dyn_cast<graph::BlocksOp>(op))
        for (mlir::Region& body : blocks.getBodies()) add(body.front(), rounds * blocks.roundsOf(body));
      auto kernel = mlir::dyn_cast<graph::StructuredOp>(op);
      if (!kernel || roundsAWeight(kernel)) continue;
      Dataflow::Node node = {.work = kernel.computation(), .rounds = rounds};
      node.sampleDims = samples_.ofKernel(kernel, node.work.einsum);
      for (const mlir::Value tensor : graph::tensorsOf(&op)) node.operands.push_back(idOf(tensor));
      dataflow.nodes.push_back(std::move(node));
      kernels.push_back(kernel);
    }
  }

  int idOf(mlir::Value value) {
    // A total lies as each of its terms does.
    auto blocks = value.getDefiningOp<graph::BlocksOp>();
    const Storage storage = storageOf(value, *body_);
    if (blocks && storage == Storage::Sram)
      if (const unsigned number = mlir::cast<mlir::OpResult>(value).getResultNumber(); blocks.combineOf(number))
        return idOf(blocks.getBodies().front().front().getTerminator()->getOperand(number));

    const auto [entry, isNew] = ids_.try_emplace(value, dataflow.tensors.size());
    if (isNew)
      dataflow.tensors.push_back({.storage = storage,
                                  .type = bufferTypeOf(value),
                                  .isSpilled = isReturned(value),
                                  .rowDimsIfCut = storage == Storage::Sram ? rowDimsIfCut(value) : std::nullopt,
                                  .isBlock = llvm::isa_and_present<graph::TakeOp>(value.getDefiningOp())});
    return entry->second;
  }

  std::optional<Dims> rowDimsIfCut(mlir::Value tensor) const {
    std::optional<int> cut;
    if (auto take = tensor.getDefiningOp<graph::TakeOp>()) cut = static_cast<int>(take.getDim());
    if (auto blocks = tensor.getDefiningOp<graph::BlocksOp>())
      cut = blocks.joinedDimOf(mlir::cast<mlir::OpResult>(tensor).getResultNumber());
    if (!cut) return std::nullopt;
    Dims rows = without(samples_.ofTensor(tensor), {*cut});
    rows.push_back(*cut);
    return rows;
  }

  bool isReturned(mlir::Value value) const {
    return llvm::any_of(value.getUses(), [&](mlir::OpOperand& use) {
      mlir::Operation* user = use.getOwner();
      if (!user->hasTrait<mlir::OpTrait::IsTerminator>()) return false;
      return user->getBlock() == body_ || !body_->findAncestorOpInBlock(*user) ||
             !hasReaders(user->getParentOp()->getResult(use.getOperandNumber()));
    });
  }

  SampleDims samples_;
  mlir::Block* body_ = nullptr;
  llvm::DenseMap<mlir::Value, int> ids_;
};

/// The next size to try: each side at the power of two below it, since those divide most models evenly.
GridSize shrink(GridSize size) {
  for (int64_t& side : size) side = std::max<int64_t>(1, static_cast<int64_t>(std::bit_floor<uint64_t>(side - 1)));
  return size;
}

/// The sides, a little shorter than the rectangle's, that divide evenly among groups of PEs that share a tensor.
std::set<int64_t> evenSides(const Dataflow& dataflow, const LayoutChoice& choice, int axis) {
  std::set<int64_t> sides;
  for (const auto [node, placement] : llvm::zip(dataflow.nodes, choice.placements))
    for (const Dims& subscripts : node.work.einsum.inputs) {
      const AxisLayout shared = operandLayout(placement, node.work.extents, subscripts).axes[axis];
      const int64_t side = placement.rectangle.size[axis];
      const int64_t rest = shared.spread > 1 ? side % shared.extent(extentsOf(node.work.extents, subscripts)) : 0;
      if (rest > 0 && rest <= side / 8) sides.insert(side - rest);
    }
  return sides;
}

/// A PE between two samples or two heads holds and moves the tensors of both. Leaving a few lines idle may cost less.
LayoutChoice trim(LayoutChoice chosen, GridSize size, const Dataflow& dataflow, const CompileOptions& options) {
  for (const int axis : {kY, kX})
    for (const int64_t side : evenSides(dataflow, chosen, axis)) {
      GridSize trimmed = size;
      trimmed[axis] = side;
      LayoutChoice even = searchLayouts(dataflow, {.size = trimmed}, options);
      if (even.cost < chosen.cost) std::tie(chosen, size) = std::pair(std::move(even), trimmed);
    }
  return chosen;
}

LayoutChoice searchRectangles(const Dataflow& dataflow, const CompileOptions& options, bool isShortOfSram) {
  GridSize size = options.widestGrid();
  LayoutChoice chosen = searchLayouts(dataflow, {.size = size}, options);
  if (options.grid) return chosen;
  chosen = trim(std::move(chosen), size, dataflow, options);
  if (isShortOfSram) return chosen;
  const double overheadCycles = options.wafer.stepOverheadSeconds * options.wafer.clockHz;
  for (double lowest = chosen.cost; size != shrink(size);) {
    size = shrink(size);
    LayoutChoice smaller = searchLayouts(dataflow, {.size = size}, options);
    lowest = std::min(lowest, smaller.cost);
    if (smaller.cost + overheadCycles > (lowest + overheadCycles) * kTolerableSlowdown) break;
    chosen = std::move(smaller);
  }
  return chosen;
}

}  // namespace

void chooseLayouts(mlir::ModuleOp module, const CompileOptions& options) {
  requireGridOnWafer(options);
  for (mlir::func::FuncOp function : llvm::make_filter_range(module.getOps<mlir::func::FuncOp>(), readsBatch)) {
    hoistPreparations(function);
    const DataflowBuilder built(function);
    mlir::Block& body = *bodiesOnWafer(function).front();
    const bool isShortOfSram =
        options.sramPressure > 0 || !body.getOps<graph::BlocksOp>().empty() || !fitsWithRoomToSpare(body, options);
    const LayoutChoice choice = searchRectangles(built.dataflow, options, isShortOfSram);
    const std::vector<std::string> reasons = choice.explain();
    for (const auto [kernel, placement, why] : llvm::zip(built.kernels, choice.placements, reasons)) {
      kernel->setAttr(grid::kPlacementAttr, grid::LayoutAttr::get(module.getContext(), placement));
      kernel->setAttr(grid::kWhyAttr, mlir::StringAttr::get(module.getContext(), why));
    }
  }
}

}  // namespace waferloom
