// Keeps weights from ever lying whole on the wafer, and hides their transfer behind compute.
//
// If a kernel's staged tiles (passes/grid/slicing.h) take too much SRAM, the kernel becomes a loop over slices:
//
//   stream async slice 0
//   loop { wait;  stream async the next slice, into the other slot;  kernel;  reduce or spill }
//
// In a long loop, the largest gather runs ahead in the same way, and a spill lags behind. Each kernel's first stream
// then starts before the kernel that precedes it.
//
// Needs:  the programs that wl-insert-collectives leaves.
// Leaves: asynchronous streams, each with its wait.
#include <llvm/ADT/StringSet.h>

#include "ir/grid/export.h"
#include "passes/grid/slicing.h"
#include "passes/passes.h"

namespace waferloom {
namespace {

constexpr int64_t kOverlappedSlots = 2;

/// A buffer that only one kernel and one movement use.
struct StagedTile {
  mlir::Value buffer;
  mlir::Operation* movement;
  StagedShape shape;

  mlir::Value source() const { return movement->getOperand(0); }
  mlir::Value destination() const { return movement->getOperand(1); }
  bool isStreamed() const { return mlir::isa<grid::StreamOp>(movement); }
  bool isInput() const { return destination() == buffer; }
  bool isOverlapped() const { return shape.slots > 1; }
};

/// Empty for a temporary.
llvm::StringRef externalName(mlir::Value buffer) {
  auto external = grid::wholeOf(buffer).getDefiningOp<grid::ExternalOp>();
  return external ? external.getName().value_or("") : "";
}

/// Whether `later` follows `earlier` in the same phase of the same block, as a kernel and the movements of its loop
/// must. This walks, since `isBeforeInBlock` would number the whole block again after every loop that is made.
bool follows(mlir::Operation* later, mlir::Operation* earlier, bool pastKernels) {
  for (mlir::Operation* op = earlier->getNextNode(); op != later; op = op->getNextNode())
    if (op == nullptr || mlir::isa<grid::PhaseOp>(op) || (!pastKernels && grid::isKernel(op))) return false;
  return true;
}

std::vector<StagedTile> stagedTilesOf(mlir::Operation* kernel, const Einsum& einsum) {
  std::vector<StagedTile> tiles;
  for (const auto [index, buffer, subscripts] : llvm::enumerate(kernel->getOperands(), einsum.subscripts())) {
    if (!buffer.hasNUses(2)) continue;
    for (mlir::Operation* user : buffer.getUsers()) {
      const bool stages =
          index < einsum.inputs.size()
              ? mlir::isa<grid::StreamOp, grid::GatherOp, grid::ReshardOp>(user) && user->getOperand(1) == buffer &&
                    follows(kernel, user, /*pastKernels=*/true)
              : mlir::isa<grid::ReduceOp, grid::SpillOp>(user) && follows(user, kernel, /*pastKernels=*/false);
      if (stages && !user->hasAttr("async"))
        tiles.push_back(
            {buffer,
             user,
             {subscripts, grid::typeOf(buffer).slotBytes(), mlir::isa<grid::StreamOp>(user) ? kOverlappedSlots : 1}});
    }
  }
  // A tensor that is streaming in cannot be spilled over until the loop has ended, nor can two spills share one.
  llvm::StringSet<> busy;
  for (const StagedTile& tile : tiles)
    if (tile.isStreamed()) busy.insert(externalName(tile.source()));
  std::erase_if(tiles, [&](const StagedTile& tile) {
    const llvm::StringRef name = mlir::isa<grid::SpillOp>(tile.movement) ? externalName(tile.destination()) : "";
    return !name.empty() && !busy.insert(name).second;
  });
  return tiles;
}

/// A PE has one microthread for a gather that runs ahead, and one for a spill that lags, so the largest get them.
void overlapLargest(std::vector<StagedTile>& tiles, int64_t budgetBytes) {
  const auto gathers = [](const StagedTile& tile) {
    return tile.isInput() && !tile.isStreamed() && !tile.source().getDefiningOp<grid::PartOp>() &&
           keepsOneAxis(grid::typeOf(tile.source()).layout.value(), grid::typeOf(tile.buffer).layout.value());
  };
  const auto spills = [](const StagedTile& tile) { return mlir::isa<grid::SpillOp>(tile.movement); };
  int64_t bytes = 0;
  for (const StagedTile& tile : tiles) bytes += tile.shape.bytes;
  if (!makesALongLoop(bytes, budgetBytes)) return;
  for (const auto qualifies : {+gathers, +spills}) {
    const auto largest = std::ranges::max_element(
        tiles, {}, [&](const StagedTile& tile) { return qualifies(tile) ? tile.shape.bytes : 0; });
    if (qualifies(*largest)) largest->shape.slots = kOverlappedSlots;
  }
}

/// Returns the loop that now holds the kernel.
grid::LoopOp sliceKernel(mlir::Operation* op, const Kernel& kernel, const std::vector<StagedTile>& tiles,
                         int64_t largestWholeBytes) {
  mlir::OpBuilder builder(op);
  mlir::MLIRContext* context = op->getContext();
  const Slice& slice = kernel.slice.value();
  auto loop = grid::LoopOp::create(builder, op->getLoc(), slice.count(kernel.computation.extents));
  mlir::Block* body = builder.createBlock(&loop.getRegion());
  op->moveBefore(body, body->end());
  op->setAttr("slice", grid::SliceAttr::get(context, slice));
  const auto wait = [&](mlir::Value buffer, std::optional<int64_t> leaving = {}) {
    grid::WaitOp::create(builder, op->getLoc(), buffer, leaving ? builder.getI64IntegerAttr(*leaving) : nullptr);
  };

  for (const StagedTile& tile : tiles) {
    std::optional<Slice> own = kernel.sliceOf(tile.shape.subscripts);
    if (!own || tile.shape.bytes <= largestWholeBytes) continue;
    BufferType type = grid::typeOf(tile.buffer);
    type.window = Window{own->dim, own->size, tile.shape.slots, own->within};
    tile.buffer.getDefiningOp<grid::AllocOp>().setTensorAttr(grid::TensorAttr::get(context, type));
    tile.movement->setAttr("slice", grid::SliceAttr::get(context, *own));
    if (tile.isOverlapped()) tile.movement->setAttr("async", builder.getUnitAttr());
    builder.setInsertionPointToStart(body);
    if (tile.isInput() && tile.isOverlapped()) {
      own->ahead = 1;
      wait(tile.buffer);
      builder.clone(*tile.movement)->setAttr("slice", grid::SliceAttr::get(context, *own));
    } else if (tile.isInput()) {
      tile.movement->moveBefore(op);
    } else {
      tile.movement->moveAfter(op);
      if (auto destination = tile.destination().getDefiningOp<grid::AllocOp>()) destination->moveBefore(loop);
      if (!tile.isOverlapped()) continue;
      builder.setInsertionPoint(op);
      wait(tile.destination(), 1);
      builder.setInsertionPointAfter(loop);
      wait(tile.destination(), 0);
    }
  }
  return loop;
}

class WeightStreamer {
 public:
  WeightStreamer(grid::ProgramOp program, int64_t budgetBytes) : budgetBytes_(budgetBytes) {
    program.walk([&](grid::SpillOp spill) {
      const llvm::StringRef name = externalName(spill.getDestination());
      if (!name.empty()) changing_.insert(name);
    });
  }

  void stream(mlir::Block& block) {
    mlir::Operation* previous = nullptr;
    for (mlir::Operation* op : llvm::to_vector(llvm::make_pointer_range(block))) {
      if (auto repeat = mlir::dyn_cast<grid::RepeatOp>(op)) {
        stream(*repeat.getBody());
        previous = nullptr;
      } else if (grid::isKernel(op)) {
        previous = streamKernel(op, previous);
      }
    }
  }

 private:
  /// Returns the op before which the next kernel's streams may start, if there is one.
  mlir::Operation* streamKernel(mlir::Operation* op, mlir::Operation* previous) {
    Kernel kernel = grid::describeKernel(op);
    if (!kernel.placement) return nullptr;
    std::vector<StagedTile> tiles = stagedTilesOf(op, kernel.computation.einsum);
    Slicing slicing;
    if (!worksInPlace(op, kernel.computation.einsum)) {
      overlapLargest(tiles, budgetBytes_);
      const auto shapes = llvm::map_range(tiles, std::mem_fn(&StagedTile::shape));
      slicing = chooseSlicing(kernel.computation, *kernel.placement, {shapes.begin(), shapes.end()}, budgetBytes_);
    }
    kernel.slice = slicing.slice;
    mlir::Operation* step = kernel.slice ? sliceKernel(op, kernel, tiles, slicing.largestWholeBytes) : op;

    mlir::OpBuilder builder(step);
    for (const StagedTile& tile : llvm::make_filter_range(tiles, std::mem_fn(&StagedTile::isStreamed))) {
      auto stream = mlir::cast<grid::StreamOp>(tile.movement);
      stream.setAsync(true);
      if (!stream.getSlice()) grid::WaitOp::create(builder, op->getLoc(), tile.buffer, nullptr);
      if (previous == nullptr || changing_.contains(externalName(stream.getSource())) ||
          grid::typeOf(tile.buffer).bytesPerPe() > budgetBytes_)
        continue;
      tile.buffer.getDefiningOp()->moveBefore(previous);
      stream->moveBefore(previous);
    }
    return step;
  }

  static bool worksInPlace(mlir::Operation* kernel, const Einsum& einsum) {
    return llvm::is_contained(kernel->getOperands().take_front(einsum.inputs.size()), kernel->getOperands().back());
  }

  int64_t budgetBytes_;
  /// A stream may start early only if nothing changes its source. A temporary is written once, long before.
  llvm::StringSet<> changing_;
};

}  // namespace

void streamWeights(mlir::ModuleOp module, const CompileOptions& options) {
  for (grid::ProgramOp program : module.getOps<grid::ProgramOp>())
    WeightStreamer(program, options.stagingBudgetBytes()).stream(*program.getBody());
}

}  // namespace waferloom
