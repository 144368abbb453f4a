// Makes the tensors that are alive at once fit in SRAM: each is kept, computed again, or spilled and fetched back, by
// cost (passes/grid/evictions.h). A loop over blocks that is too large by itself takes blocks straight from external
// memory, and leaves them there. A kernel that is too large by itself becomes such a loop.
//
// Needs:  the placements from wl-choose-layouts.
// Leaves: copies of kernels, `graph.spill` and `graph.fetch`; or nothing new, if everything can be kept.
#include <numeric>
#include <ranges>
#include <set>

#include "ir/grid/ops.h"
#include "passes/cost/code_bytes.h"
#include "passes/graph/blocks.h"
#include "passes/graph/residence.h"
#include "passes/grid/conversions.h"
#include "passes/grid/evictions.h"
#include "passes/grid/footprint.h"
#include "passes/grid/resting.h"
#include "passes/passes.h"
#include "support/arithmetic.h"

namespace waferloom {
namespace {

/// What code, the next kernel's first weights and gaps between buffers leave for the tensors.
int64_t tensorBudgetBytes(mlir::Block& body, const CompileOptions& options) {
  const Wafer& wafer = options.wafer;
  std::set<std::pair<const void*, size_t>> seen;
  int64_t codeBytes = 0;
  body.walk<mlir::WalkOrder::PreOrder>([&](graph::MapOp map) {
    const size_t ops = map.getBody()->getOperations().size();
    if (seen.emplace(map.getEinsumAttr().getAsOpaquePointer(), ops).second)
      codeBytes += kernelCodeBytes(wafer, static_cast<int64_t>(ops));
    return mlir::WalkResult::skip();
  });
  return std::max<int64_t>(0, wafer.usableSramBytes() * 15 / 16 - codeBytes - options.sramHeadroomBytes);
}

bool runsOnWafer(mlir::Operation& op) { return mlir::isa<graph::BlocksOp>(op) || placementOf(&op); }

/// Cuts along the longest dimension that all its larger tensors have.
void cutIfTooLarge(graph::StructuredOp kernel, Footprints& footprints, int64_t budgetBytes) {
  const Einsum einsum = kernel.relation();
  const auto tensors = graph::tensorsOf(kernel);
  const auto sizes = llvm::map_to_vector(tensors, [&](mlir::Value tensor) { return footprints.restingBytes(tensor); });
  const int64_t bytes = std::reduce(sizes.begin(), sizes.end());
  if (2 * bytes <= budgetBytes || bytes + footprints.workOf(kernel).scratchBytes <= budgetBytes) return;

  Dims common = allDims(einsum.rank());
  for (const auto [size, subscripts] : llvm::zip(sizes, einsum.subscripts()))
    if (2 * size > *llvm::max_element(sizes)) common = without(common, without(common, subscripts));
  if (auto lookup = mlir::dyn_cast<graph::LookupOp>(*kernel)) std::erase(common, static_cast<int>(lookup.getDim()));
  const Shape extents = einsum.extents(graph::shapesOf(kernel));
  const auto dim = std::ranges::max_element(common, {}, [&](int candidate) { return extents[candidate]; });
  if (dim == common.end() || extents[*dim] == 1) return;

  const int64_t count = ceilDiv(4 * bytes, std::max<int64_t>(budgetBytes, 1));
  BlockPlan plan(extents[*dim], blockSizeFor(extents[*dim], extents[*dim] / count), {{kernel, *dim}});
  plan.results = kernel->getResults();
  plan.kernels = coneOf(plan.results, [](mlir::Value /*input*/) { return false; });

  mlir::OpBuilder builder(kernel);
  kernel->replaceAllUsesWith(createBlocks(builder, plan));
}

class SramSaver {
 public:
  SramSaver(mlir::Block& body, const CompileOptions& options)
      : body_(body),
        options_(options),
        budgetBytes_(tensorBudgetBytes(body, options)),
        builder_(body.getParent()->getContext()) {}

  void run() {
    cutLargeKernels();
    Footprints footprints(body_, options_);
    for (mlir::Operation& op : llvm::make_filter_range(body_.without_terminator(), runsOnWafer))
      addStep(op, footprints);
    const std::vector<ScheduledAction> actions = planEvictions(schedule_, budgetBytes_, options_.spillPrice);
    const auto streams = [](const Schedule::Step& step) { return !step.streamedOutputs.empty(); };
    if (actions.size() == ops_.size() && llvm::none_of(schedule_.steps, streams)) return;
    for (const ScheduledAction& action : actions) apply(action);
    pruneUnused(body_);
  }

 private:
  /// The values that stand for one tensor of the schedule at the moment.
  struct Versions {
    mlir::Value inSram;
    mlir::Value spilled;
    Layout layout;
  };

  void cutLargeKernels() {
    Footprints footprints(body_, options_);
    bool hasCut = false;
    for (const graph::StructuredOp kernel : llvm::to_vector(body_.getOps<graph::StructuredOp>())) {
      if (!placementOf(kernel)) continue;
      cutIfTooLarge(kernel, footprints, budgetBytes_);
      hasCut |= kernel->use_empty();
    }
    if (hasCut) pruneUnused(body_);
  }

  void addStep(mlir::Operation& op, Footprints& footprints) {
    const auto [scratchBytes, cycles] = footprints.workOf(&op);
    Schedule::Step step = {.scratchBytes = scratchBytes, .cycles = cycles};
    for (const mlir::Value input : footprints.inputsOf(&op)) step.inputs.push_back(numbers_.at(input));
    for (const mlir::Value result : op.getResults()) {
      const int64_t bytes = footprints.restingBytes(result);
      if (bytes == 0) continue;
      const Layout layout = restingLayoutOf(result);
      const double transferCycles = streamCycles(bufferTypeOf(result, layout), options_);
      step.outputs.push_back(numbers_[result] = static_cast<int>(versions_.size()));
      versions_.push_back({.inSram = result, .layout = layout});
      schedule_.tensors.push_back({bytes, transferCycles, static_cast<int>(ops_.size())});
    }
    if (auto blocks = mlir::dyn_cast<graph::BlocksOp>(op)) streamWhatDoesNotFit(blocks, step);
    schedule_.steps.push_back(std::move(step));
    ops_.push_back(&op);
  }

  /// A tensor that is taken or joined crosses the link once. A sum crosses it with every block, so those come last.
  void streamWhatDoesNotFit(graph::BlocksOp blocks, Schedule::Step& step) const {
    int64_t bytes = step.scratchBytes;
    std::vector<std::tuple<bool, int64_t, int>> candidates;
    for (const int tensor : llvm::concat<const int>(std::as_const(step.inputs), std::as_const(step.outputs))) {
      bytes += schedule_.tensors[tensor].bytes;
      const auto value = mlir::cast<mlir::OpResult>(versions_[tensor].inSram);
      const bool isOutput = value.getOwner() == blocks;
      const std::optional<Combine> combine = isOutput ? blocks.combineOf(value.getResultNumber()) : std::nullopt;
      const auto readsWhole = [&](mlir::Operation* user) {
        return isOutput ? user->hasTrait<mlir::OpTrait::IsTerminator>()
                        : blocks->isAncestor(user) && !mlir::isa<graph::TakeOp>(user);
      };
      if (combine != Combine::Max && llvm::none_of(value.getUsers(), readsWhole))
        candidates.emplace_back(combine.has_value(), -schedule_.tensors[tensor].bytes, tensor);
    }
    std::ranges::sort(candidates);
    for (const int tensor : std::views::elements<2>(candidates)) {
      if (bytes <= budgetBytes_) break;
      bytes -= schedule_.tensors[tensor].bytes;
      (std::erase(step.inputs, tensor) > 0 ? step.streamedInputs : step.streamedOutputs).push_back(tensor);
      std::erase(step.outputs, tensor);
      step.cycles += schedule_.tensors[tensor].transferCycles;
    }
  }

  void apply(const ScheduledAction& action) {
    builder_.setInsertionPoint(next_ < ops_.size() ? ops_[next_] : body_.getTerminator());
    if (action.kind == ScheduledAction::Kind::Run || action.kind == ScheduledAction::Kind::Rerun) {
      applyStep(action);
      return;
    }
    Versions& versions = versions_[action.subject];
    if (action.kind == ScheduledAction::Kind::Spill) {
      versions.spilled = graph::SpillOp::create(builder_, versions.inSram.getLoc(), versions.inSram);
      numbers_[versions.spilled] = action.subject;
      return;
    }
    auto fetch = graph::FetchOp::create(builder_, versions.spilled.getLoc(), versions.spilled);
    fetch->setAttr(grid::kPlacementAttr, grid::LayoutAttr::get(builder_.getContext(), versions.layout));
    numbers_[versions.inSram = fetch] = action.subject;
  }

  void applyStep(const ScheduledAction& action) {
    const Schedule::Step& step = schedule_.steps[action.subject];
    mlir::Operation* original = ops_[action.subject];
    mlir::Operation* op = action.kind == ScheduledAction::Kind::Run ? ops_[next_++] : builder_.clone(*original);
    const auto redirect = [&](mlir::Operation& reader) {
      for (mlir::OpOperand& input : reader.getOpOperands())
        if (const auto tensor = numbers_.find(input.get()); tensor != numbers_.end())
          input.set(llvm::is_contained(step.streamedInputs, tensor->second) ? versions_[tensor->second].spilled
                                                                            : versions_[tensor->second].inSram);
    };
    redirect(*op);
    if (auto blocks = mlir::dyn_cast<graph::BlocksOp>(op))
      for (mlir::Region& block : blocks.getBodies()) llvm::for_each(block.front(), redirect);

    builder_.setInsertionPointAfter(op);
    for (const auto [first, result] : llvm::zip(original->getResults(), op->getResults())) {
      const int tensor = numbers_.lookup_or(first, -1);
      if (llvm::is_contained(action.tensors, tensor)) numbers_[versions_[tensor].inSram = result] = tensor;
      if (op == original && llvm::is_contained(step.streamedOutputs, tensor))
        numbers_[versions_[tensor].spilled =
                     graph::SpillOp::create(builder_, result.getLoc(), result, /*blockwise=*/true)] = tensor;
    }
  }

  mlir::Block& body_;
  const CompileOptions& options_;
  int64_t budgetBytes_;
  mlir::OpBuilder builder_;
  Schedule schedule_;
  /// For each step, and each tensor, of the schedule.
  std::vector<mlir::Operation*> ops_;
  std::vector<Versions> versions_;
  /// The tensor of each version that there has been.
  llvm::DenseMap<mlir::Value, int> numbers_;
  /// The first step whose turn has not come.
  size_t next_ = 0;
};

}  // namespace

void saveSram(mlir::ModuleOp module, const CompileOptions& options) {
  for (const mlir::func::FuncOp function : module.getOps<mlir::func::FuncOp>())
    for (mlir::Block* body : bodiesOnWafer(function)) SramSaver(*body, options).run();
}

}  // namespace waferloom
