#include "passes/grid/footprint.h"

#include <llvm/ADT/SetVector.h>

#include "ir/program/timing.h"
#include "passes/cost/cycles.h"
#include "passes/graph/residence.h"
#include "passes/grid/resting.h"
#include "passes/grid/slicing.h"

namespace waferloom {

const BufferType& Footprints::restingType(mlir::Value tensor) {
  const auto [entry, isNew] = restingTypes_.try_emplace(tensor);
  if (isNew) entry->second = bufferTypeOf(tensor, restingLayoutOf(tensor));
  return entry->second;
}

int64_t Footprints::restingBytes(mlir::Value tensor) {
  const bool hasTiles = storageOf(tensor, body_) == Storage::Sram && !tensor.getDefiningOp<graph::TakeOp>() &&
                        rests(mlir::cast<mlir::OpResult>(tensor));
  return hasTiles ? restingType(tensor).slotBytes() : 0;
}

llvm::SmallVector<mlir::Value> Footprints::inputsOf(mlir::Operation* op) {
  llvm::SmallSetVector<mlir::Value, 8> inputs;
  const auto addInputs = [&](mlir::Operation& reader) {
    for (mlir::Value input : reader.getOperands())
      if (input.getParentBlock() == op->getBlock() && storageOf(input, body_) == Storage::Sram) inputs.insert(input);
  };
  addInputs(*op);
  if (auto blocks = mlir::dyn_cast<graph::BlocksOp>(op))
    for (mlir::Region& block : blocks.getBodies()) llvm::for_each(block.front(), addInputs);
  return inputs.takeVector();
}

Footprints::Work Footprints::workOf(mlir::Operation* op) {
  if (auto kernel = mlir::dyn_cast<graph::StructuredOp>(op)) return workOfKernel(kernel);
  Work total;
  if (auto blocks = mlir::dyn_cast<graph::BlocksOp>(op))
    for (mlir::Region& block : blocks.getBodies()) {
      const Work work = workOfBlock(block.front());
      total.scratchBytes = std::max(total.scratchBytes, work.scratchBytes);
      total.cycles += static_cast<double>(blocks.roundsOf(block)) * work.cycles;
    }
  return total;
}

Footprints::Work Footprints::workOfKernel(graph::StructuredOp kernel) {
  const std::optional<Layout> placement = placementOf(kernel);
  if (!placement) return {};
  const Computation work = kernel.computation();
  std::vector<StagedShape> staged;
  double streamedBytes = 0;
  for (const auto [input, subscripts] : llvm::zip(kernel->getOperands(), work.einsum.inputs)) {
    const Storage storage = storageOf(input, body_);
    if (storage == Storage::Iota) continue;
    const BufferType needed = bufferTypeOf(input, operandLayout(*placement, work.extents, subscripts));
    if (storage == Storage::External) streamedBytes += static_cast<double>(needed.tensorBytes());
    const bool isHeld = storage == Storage::Sram && !input.getDefiningOp<graph::TakeOp>() &&
                        restingType(input).layout.value().covers(needed.layout.value(), needed.shape);
    if (!isHeld) staged.push_back({subscripts, needed.slotBytes(), 2});
  }
  for (const auto [result, subscripts] : llvm::zip(kernel->getResults(), work.einsum.outputs)) {
    const Layout produced = resultLayout(*placement, work.extents, subscripts, work.combine);
    if (produced.partial() || !rests(result))
      staged.push_back({subscripts, bufferTypeOf(result, produced).slotBytes()});
  }
  const double streamCycles = linkCycles(options_.wafer, placement->rectangle.size[kX], streamedBytes);
  return {chooseSlicing(work, *placement, staged, options_.stagingBudgetBytes()).stagedBytes,
          std::max(kernelCycles(options_.wafer, work, *placement), streamCycles)};
}

Footprints::Work Footprints::workOfBlock(mlir::Block& block) {
  Work total;
  llvm::SmallDenseSet<mlir::Value> live;
  int64_t liveBytes = 0;
  const auto keep = [&](mlir::Value tensor) { liveBytes += live.insert(tensor).second ? restingBytes(tensor) : 0; };
  for (mlir::Operation& op : llvm::reverse(block.without_terminator())) {
    llvm::for_each(op.getResults(), keep);
    llvm::for_each(inputsOf(&op), keep);
    const Work work = workOf(&op);
    total.scratchBytes = std::max(total.scratchBytes, liveBytes + work.scratchBytes);
    total.cycles += work.cycles;
    for (const mlir::Value result : op.getResults()) liveBytes -= restingBytes(result);
  }
  return total;
}

}  // namespace waferloom
