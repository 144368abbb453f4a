// Keeps weights from ever lying whole on the wafer, and hides their transfer behind compute.
//
// A kernel's staged tiles are those that exist only for it: streamed weights, gathered inputs, and results on their
// way to a reduce or spill. If they take too much SRAM, the kernel becomes a loop over slices of one dimension:
//
//   stream async slice 0
//   loop { wait;  stream async the next slice, into the other slot;  kernel;  reduce or spill }
//
// Each kernel's first stream then starts before the kernel that precedes it.
//
// Needs:  the programs that wl-insert-collectives leaves.
// Leaves: asynchronous streams, each with its wait.
#include <llvm/ADT/StringSet.h>

#include "ir/grid/export.h"
#include "passes/passes.h"
#include "support/arithmetic.h"

namespace waferloom {
namespace {

constexpr int64_t kStreamSlots = 2;

/// A buffer that only one kernel and one movement use.
struct StagedTile {
  mlir::Value buffer;
  mlir::Operation* movement;
  Dims subscripts;

  bool isStreamed() const { return mlir::isa<grid::StreamOp>(movement); }
  bool isInput() const { return movement->getOperand(1) == buffer; }
};

llvm::StringRef externalName(mlir::Value buffer) {
  auto external = buffer.getDefiningOp<grid::ExternalOp>();
  return external ? external.getName().value_or("") : "";
}

/// Whether `movement` follows `kernel` with no other kernel in between.
bool followsDirectly(mlir::Operation* movement, mlir::Operation* kernel) {
  for (mlir::Operation* op = kernel->getNextNode(); op != nullptr && !grid::isKernel(op); op = op->getNextNode())
    if (op == movement) return true;
  return false;
}

std::vector<StagedTile> stagedTilesOf(mlir::Operation* kernel, const Einsum& einsum) {
  std::vector<StagedTile> tiles;
  for (const auto [index, buffer, subscripts] : llvm::enumerate(kernel->getOperands(), einsum.subscripts())) {
    if (!buffer.hasNUses(2)) continue;
    for (mlir::Operation* user : buffer.getUsers()) {
      const bool stages =
          index < einsum.inputs.size()
              ? mlir::isa<grid::StreamOp, grid::GatherOp, grid::ReshardOp>(user) && user->getOperand(1) == buffer
              : mlir::isa<grid::ReduceOp, grid::SpillOp>(user) && followsDirectly(user, kernel);
      if (stages) tiles.push_back({buffer, user, subscripts});
    }
  }
  // A tensor that is streaming in cannot be spilled over until the loop has ended.
  llvm::StringSet<> streamed;
  for (const StagedTile& tile : tiles)
    if (tile.isStreamed()) streamed.insert(externalName(tile.movement->getOperand(0)));
  std::erase_if(tiles, [&](const StagedTile& tile) {
    return mlir::isa<grid::SpillOp>(tile.movement) && streamed.contains(externalName(tile.movement->getOperand(1)));
  });
  return tiles;
}

/// The slices that bring the staged tiles within the budget in the fewest steps, or else nearest to it.
std::optional<Slice> chooseSlice(const Kernel& kernel, const std::vector<StagedTile>& tiles, int64_t budgetBytes) {
  const Shape& extents = kernel.computation.extents;
  int64_t wholeBytes = 0;
  for (const StagedTile& tile : tiles) wholeBytes += grid::typeOf(tile.buffer).slotBytes();
  std::pair<int64_t, int64_t> best = {std::max(wholeBytes, budgetBytes), 1};
  std::optional<Slice> chosen;
  for (const int dim : allDims(extents.size())) {
    int64_t uncutBytes = wholeBytes;
    int64_t bytesPerIndex = 0;
    for (const StagedTile& tile : tiles) {
      if (!contains(tile.subscripts, dim)) continue;
      const int64_t bytes = grid::typeOf(tile.buffer).slotBytes();
      uncutBytes -= bytes;
      bytesPerIndex += ceilDiv(bytes, extents[dim]) * (tile.isStreamed() ? kStreamSlots : 1);
    }
    if (bytesPerIndex == 0 || kernel.placement.value().splits(dim)) continue;
    // Tiles that cannot be cut may exceed the budget by themselves; that is no reason for slices of one.
    const int64_t allowance = std::max(budgetBytes - uncutBytes, budgetBytes / 4);
    const int64_t count = ceilDiv(extents[dim], std::max<int64_t>(1, allowance / bytesPerIndex));
    const int64_t size = ceilDiv(extents[dim], count);
    if (const std::pair score(std::max(uncutBytes + size * bytesPerIndex, budgetBytes), count); score < best) {
      best = score;
      chosen = Slice{dim, size};
    }
  }
  return chosen;
}

/// Returns the loop that now holds the kernel.
grid::LoopOp sliceKernel(mlir::Operation* op, const Kernel& kernel, const std::vector<StagedTile>& tiles) {
  mlir::OpBuilder builder(op);
  const Slice& slice = kernel.slice.value();
  auto loop = grid::LoopOp::create(builder, op->getLoc(), ceilDiv(kernel.computation.extents[slice.dim], slice.size));
  mlir::Block* body = builder.createBlock(&loop.getRegion());
  op->moveBefore(body, body->end());
  op->setAttr("slice", grid::SliceAttr::get(op->getContext(), slice));

  for (const StagedTile& tile : tiles) {
    std::optional<Slice> own = kernel.sliceOf(tile.subscripts);
    if (!own) continue;
    BufferType type = grid::typeOf(tile.buffer);
    type.window = Window{own->dim, own->size, tile.isStreamed() ? kStreamSlots : 1};
    tile.buffer.getDefiningOp<grid::AllocOp>().setTensorAttr(grid::TensorAttr::get(op->getContext(), type));
    tile.movement->setAttr("slice", grid::SliceAttr::get(op->getContext(), *own));
    if (tile.isStreamed()) {
      own->ahead = 1;
      builder.setInsertionPointToStart(body);
      grid::WaitOp::create(builder, op->getLoc(), tile.buffer);
      grid::createMovement(builder, op->getLoc(), MovementKind::Stream, tile.movement->getOperand(0), tile.buffer,
                           {.slice = own, .async = true});
    } else if (tile.isInput()) {
      tile.movement->moveBefore(op);
    } else {
      tile.movement->moveAfter(op);
      if (auto destination = tile.movement->getOperand(1).getDefiningOp<grid::AllocOp>()) destination->moveBefore(loop);
    }
  }
  return loop;
}

void streamProgram(grid::ProgramOp program, int64_t budgetBytes) {
  // A stream may start early only if nothing changes its source.
  llvm::StringSet<> changing;
  for (grid::SpillOp spill : program.getOps<grid::SpillOp>()) changing.insert(externalName(spill.getDestination()));

  mlir::Operation* previous = nullptr;
  for (mlir::Operation* op : llvm::to_vector(llvm::make_pointer_range(program.getOps()))) {
    if (!grid::isKernel(op)) continue;
    Kernel kernel = grid::describeKernel(op);
    if (!kernel.placement) {
      previous = nullptr;
      continue;
    }
    const std::vector<StagedTile> tiles = stagedTilesOf(op, kernel.computation.einsum);
    kernel.slice = chooseSlice(kernel, tiles, budgetBytes);
    mlir::Operation* step = kernel.slice ? sliceKernel(op, kernel, tiles) : op;

    mlir::OpBuilder builder(step);
    for (const StagedTile& tile : llvm::make_filter_range(tiles, std::mem_fn(&StagedTile::isStreamed))) {
      auto stream = mlir::cast<grid::StreamOp>(tile.movement);
      stream.setAsync(true);
      if (!stream.getSlice()) grid::WaitOp::create(builder, op->getLoc(), tile.buffer);
      if (previous == nullptr || changing.contains(externalName(stream.getSource())) ||
          grid::typeOf(tile.buffer).bytesPerPe() > budgetBytes)
        continue;
      tile.buffer.getDefiningOp()->moveBefore(previous);
      stream->moveBefore(previous);
    }
    previous = step;
  }
}

}  // namespace

void streamWeights(mlir::ModuleOp module, const CompileOptions& options) {
  for (const grid::ProgramOp program : module.getOps<grid::ProgramOp>())
    streamProgram(program, options.stagingBudgetBytes());
}

}  // namespace waferloom
