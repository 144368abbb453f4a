// Runs the batch in micro-batches, without changing what is computed.
//
//   count = sum(mask)                              from the batch alone, so known beforehand
//   total, gradients = blocks { forward;  backward, divided by count }
//   loss = total / count
//
// Needs:  the ops that wl-fuse leaves, and a pinned size.
// Leaves: one `graph.blocks` with `samples`, unless the size is at least that of the batch.
#include "passes/graph/blocks.h"
#include "passes/graph/residence.h"
#include "passes/graph/sample_flow.h"
#include "passes/passes.h"

namespace waferloom {
namespace {

bool isKernelResult(mlir::Value tensor) {
  return tensor.getDefiningOp<graph::StructuredOp>() && !roundsAWeight(tensor.getDefiningOp());
}

/// The sums over samples, and the tensors with samples, that the results of the function are made of.
llvm::SmallVector<mlir::Value> resultsOfSamples(mlir::func::FuncOp function, const SampleFlow& flow,
                                                const llvm::DenseMap<mlir::Value, mlir::Value>& knownBeforehand) {
  llvm::SetVector<mlir::Value> reached;
  llvm::SmallVector<mlir::Value> results;
  reached.insert_range(function.front().getTerminator()->getOperands());
  for (size_t next = 0; next < reached.size(); ++next) {
    const mlir::Value tensor = reached[next];
    if (!isKernelResult(tensor) || knownBeforehand.contains(tensor)) continue;
    const auto result = mlir::cast<mlir::OpResult>(tensor);
    if (flow.dims().contains(result.getOwner())) {
      results.push_back(tensor);
    } else {
      for (const mlir::OpOperand* input : inputsOf(result)) reached.insert(input->get());
    }
  }
  return results;
}

void splitFunction(mlir::func::FuncOp function, const CompileOptions& options) {
  const SampleFlow flow(function, options.batchSize);
  if (options.microBatch.size >= flow.batchSize()) return;
  if (!flow.obstacle().empty())
    fail(Status::Unsupported, "a batch of {} cannot be split into micro-batches of {} without changing the results: {}",
         flow.batchSize(), options.microBatch.size, flow.obstacle());
  hoistPreparations(function);
  mlir::OpBuilder builder(&*llvm::find_if(
      function.front(), [](mlir::Operation& op) { return !mlir::isa<graph::IotaOp>(op) && !roundsAWeight(&op); }));

  llvm::DenseMap<mlir::Value, mlir::Value> beforehand;
  for (const auto& [kernel, wanted] : coneOf(flow.denominators(), isKernelResult)) {
    const auto copies = cloneFor(
        builder, kernel, wanted, [&](mlir::OpOperand& input) { return beforehand.lookup_or(input.get(), input.get()); },
        [](mlir::OpResult result) { return result.getType(); });
    for (const unsigned number : wanted) beforehand[kernel->getResult(number)] = copies[number];
  }
  BlockPlan plan(flow.batchSize(), options.microBatch.size, flow.dims());
  plan.areMicroBatches = true;
  for (const auto& [tensor, copy] : beforehand)
    if (flow.isOfWholeBatch(tensor)) plan.replacements[tensor] = copy;
  plan.results = resultsOfSamples(function, flow, plan.replacements);
  if (!plan.results.empty()) {
    plan.kernels = coneOf(plan.results,
                          [&](mlir::Value tensor) { return isKernelResult(tensor) && !flow.isOfWholeBatch(tensor); });
    for (auto [whole, merged] : llvm::zip(plan.results, createBlocks(builder, plan).getResults()))
      whole.replaceAllUsesWith(merged);
  }
  for (auto [tensor, copy] : plan.replacements) tensor.replaceAllUsesWith(copy);
  pruneUnused(function.front());
}

}  // namespace

void splitBatch(mlir::ModuleOp module, const CompileOptions& options) {
  if (options.microBatch.mode != MicroBatching::Mode::Pinned) return;
  for (const mlir::func::FuncOp function : llvm::make_filter_range(module.getOps<mlir::func::FuncOp>(), readsBatch))
    splitFunction(function, options);
}

}  // namespace waferloom
