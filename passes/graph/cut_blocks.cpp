// Keeps tensors that are too large for SRAM, such as attention's scores and the logits, from ever existing whole.
//
// Large tensors of one size that kernels connect form a family. Whatever is read off a family is computed block by
// block along one of its dimensions, in a loop that makes the blocks it needs afresh. Attention cut along its queries
// so becomes one loop forward and one backward. The dimension is the one that costs least, in work that is repeated
// and in weights that are streamed again.
//
// Needs:  the ops that wl-split-batch leaves.
// Leaves: `graph.blocks` in place of each family, unless everything fits as it is.
#include <llvm/ADT/SetVector.h>

#include "ir/program/timing.h"
#include "passes/graph/blocks.h"
#include "passes/graph/residence.h"
#include "passes/passes.h"
#include "support/arithmetic.h"

namespace waferloom {
namespace {

/// A family with more kernels is the residual stream itself. Making that afresh would take the whole model.
constexpr size_t kMostKernelsOfAFamily = 40;
/// The steps from a row of scores through its statistics back to the scores.
constexpr int kMostStepsOfAStatistic = 6;

int64_t elementsOf(mlir::Value tensor) { return mlir::cast<mlir::ShapedType>(tensor.getType()).getNumElements(); }

struct Family {
  llvm::SetVector<mlir::Value> members;
  /// All that write or read one.
  llvm::SetVector<mlir::Operation*> kernels;
};

/// A family, cut along one dimension.
class Cut {
 public:
  Cut(const Family& family, int dimOfFirst)
      : family_(family), extent_(graph::shapeOf(family.members.front())[dimOfFirst]) {
    isPossible_ = addMember(family.members.front(), dimOfFirst);
    if (!isPossible_) return;
    for (mlir::Operation* kernel : family.kernels)
      for (const mlir::OpResult result : kernel->getResults())
        if (!isLocal(result) && readsLocal(result)) addIfStatistic(result, dims_.at(kernel), kMostStepsOfAStatistic);
    for (const mlir::Value result : results()) addIfOnlyRounded(mlir::cast<mlir::OpResult>(result));
  }

  bool isPossible() const { return isPossible_; }
  int64_t extent() const { return extent_; }

  /// Each with the kernel before which it goes. A result joins the loop before it if that has all it needs.
  std::vector<std::pair<mlir::Operation*, BlockPlan>> loops(int64_t size) const {
    std::vector<std::pair<mlir::Operation*, BlockPlan>> loops;
    for (const mlir::Value result : results()) {
      if (loops.empty() || !canStartAt(loops.back().first, result))
        loops.emplace_back(result.getDefiningOp(), BlockPlan(extent_, size, dims_));
      loops.back().second.results.push_back(result);
    }
    for (BlockPlan& plan : llvm::make_second_range(loops)) plan.kernels = coneFor(plan.results);
    return loops;
  }

 private:
  bool isLocal(mlir::Value tensor) const { return locals_.contains(tensor); }
  bool readsLocal(mlir::OpResult result) const {
    return llvm::any_of(inputsOf(result), [&](const mlir::OpOperand* input) { return isLocal(input->get()); });
  }
  Cone coneFor(llvm::ArrayRef<mlir::Value> results) const {
    return coneOf(results, [&](mlir::Value tensor) { return isLocal(tensor); });
  }

  bool addMember(mlir::Value tensor, int dim) {
    if (const auto [known, isNew] = locals_.try_emplace(tensor, dim); !isNew) return known->second == dim;
    return addKernel(tensor.getDefiningOp(), subscriptsOf(mlir::cast<mlir::OpResult>(tensor))[dim]) &&
           llvm::all_of(tensor.getUses(),
                        [&](mlir::OpOperand& use) { return addKernel(use.getOwner(), subscriptsOf(use)[dim]); });
  }

  bool addKernel(mlir::Operation* kernel, int letter) {
    if (const auto [known, isNew] = dims_.try_emplace(kernel, letter); !isNew) return known->second == letter;
    if (auto lookup = mlir::dyn_cast<graph::LookupOp>(kernel); lookup && std::cmp_equal(lookup.getDim(), letter))
      return false;
    const auto canBeCutToo = [&](mlir::Value tensor, const Dims& subscripts) {
      const std::optional<int> dim = positionOf(subscripts, letter);
      return !family_.members.contains(tensor) || (dim && addMember(tensor, *dim));
    };
    return llvm::all_of_zip(graph::tensorsOf(kernel), mlir::cast<graph::StructuredOp>(kernel).relation().subscripts(),
                            canBeCutToo);
  }

  /// A statistic, such as a row's maximum, is a small tensor that keeps to its block and leads back into the family.
  bool addIfStatistic(mlir::OpResult result, int letter, int stepsLeft) {
    if (isLocal(result)) return true;
    mlir::Operation* kernel = result.getOwner();
    const std::optional<int> dim = positionOf(subscriptsOf(result), letter);
    if (!dim || stepsLeft == 0 || !mlir::isa<graph::MapOp>(kernel) ||
        elementsOf(result) >= elementsOf(family_.members.front()))
      return false;
    bool leadsBack = false;
    for (mlir::OpOperand& use : result.getUses()) {
      mlir::Operation* user = use.getOwner();
      if (user->getBlock() != kernel->getBlock() || !mlir::isa<graph::StructuredOp>(user)) continue;
      const int usersLetter = subscriptsOf(use)[*dim];
      if (dims_.lookup_or(user, usersLetter) != usersLetter) return isPossible_ = false;
      for (const mlir::OpResult next : user->getResults())
        if (llvm::is_contained(inputsOf(next), &use)) leadsBack |= addIfStatistic(next, usersLetter, stepsLeft - 1);
    }
    if (!leadsBack) return false;
    locals_[result] = *dim;
    dims_[kernel] = letter;
    return true;
  }

  /// Blocks that are rounded before they are joined take half the room.
  void addIfOnlyRounded(mlir::OpResult result) {
    const std::optional<int> dim = positionOf(subscriptsOf(result), dims_.at(result.getOwner()));
    if (!dim || !result.hasOneUse()) return;
    mlir::OpOperand& use = *result.use_begin();
    mlir::Operation* user = use.getOwner();
    if (!mlir::isa<graph::MapOp>(user) || user->getBlock() != result.getParentBlock() || user->getNumOperands() > 1 ||
        user->getNumResults() > 1 || !graph::halfFormatOf(user->getResult(0)) ||
        elementsOf(user->getResult(0)) != elementsOf(result))
      return;
    locals_[result] = *dim;
    dims_[user] = subscriptsOf(use)[*dim];
  }

  /// What the rest of the program reads, in program order.
  llvm::SmallVector<mlir::Value> results() const {
    auto kernels = llvm::to_vector(llvm::make_first_range(dims_));
    llvm::sort(kernels, std::mem_fn(&mlir::Operation::isBeforeInBlock));
    const auto isReadOutside = [&](mlir::Value local) {
      return llvm::any_of(local.getUsers(), [&](mlir::Operation* user) { return !dims_.contains(user); });
    };
    llvm::SmallVector<mlir::Value> results;
    for (mlir::Operation* kernel : kernels)
      for (const mlir::OpResult result : kernel->getResults())
        if (isLocal(result) ? isReadOutside(result) : readsLocal(result)) results.push_back(result);
    return results;
  }

  bool canStartAt(mlir::Operation* place, mlir::Value result) const {
    for (const auto& [kernel, wanted] : coneFor(result))
      for (const unsigned number : wanted)
        for (const mlir::OpOperand* input : inputsOf(kernel->getResult(number))) {
          mlir::Operation* source = input->get().getDefiningOp();
          if (source != nullptr && !isLocal(input->get()) && source->getBlock() == place->getBlock() &&
              !source->isBeforeInBlock(place))
            return false;
        }
    return true;
  }

  const Family& family_;
  int64_t extent_;
  bool isPossible_ = false;
  /// The members and the statistics, each with its dimension that is cut.
  llvm::DenseMap<mlir::Value, int> locals_;
  llvm::DenseMap<mlir::Operation*, int> dims_;
};

class BlockCutter {
 public:
  BlockCutter(mlir::Block& body, const SampleDims& samples, const CompileOptions& options)
      : body_(body), samples_(samples), options_(options) {}

  void run() {
    std::vector<Family> families;
    llvm::DenseSet<mlir::Value> seen;
    for (const graph::StructuredOp kernel : body_.getOps<graph::StructuredOp>())
      for (const mlir::Value result : kernel->getResults())
        if (isLarge(result) && !seen.contains(result))
          seen.insert_range(families.emplace_back(familyOf(result)).members);
    std::ranges::stable_sort(families, std::greater(),
                             [](const Family& family) { return elementsOf(family.members.front()); });
    for (const Family& family : families)
      if (canBeCut(family)) cut(family);
    pruneUnused(body_);
  }

 private:
  /// As float32, spread evenly over the PEs, so many tensors would fill SRAM.
  int64_t elementsOfOneIn(int64_t tensors) const {
    return std::max<int64_t>(1, options_.wafer.usableSramBytes() / (tensors * int64_t{sizeof(float)})) *
           options_.peCount();
  }
  int64_t largestWhole() const { return elementsOfOneIn(options_.sramParts().wholeTensor); }
  int64_t largestBlock() const { return elementsOfOneIn(options_.sramParts().block); }

  bool isLarge(mlir::Value tensor) const {
    return elementsOf(tensor) > largestWhole() && tensor.getDefiningOp<graph::StructuredOp>() &&
           storageOf(tensor, body_) == Storage::Sram && hasReaders(tensor);
  }

  Family familyOf(mlir::Value first) const {
    Family family;
    family.members.insert(first);
    const auto addKernel = [&](mlir::Operation* kernel) {
      if (!family.kernels.insert(kernel) || !mlir::isa<graph::StructuredOp>(kernel)) return;
      for (const mlir::Value tensor : graph::tensorsOf(kernel))
        if (elementsOf(tensor) == elementsOf(first) && isLarge(tensor)) family.members.insert(tensor);
    };
    // The members grow meanwhile.
    for (size_t next = 0; next < family.members.size();) {
      const mlir::Value member = family.members[next++];
      addKernel(member.getDefiningOp());
      llvm::for_each(member.getUsers(), addKernel);
    }
    return family;
  }

  bool canBeCut(const Family& family) const {
    return family.kernels.size() <= kMostKernelsOfAFamily && llvm::all_of(family.kernels, [&](mlir::Operation* kernel) {
             return mlir::isa<graph::StructuredOp>(kernel) && !replaced_.contains(kernel);
           });
  }

  /// In cycles, roughly. What lacks the cut dimension moves again for each block: a weight or its gradient over the
  /// link, and the activation that it meets along the rows.
  double costOf(const BlockPlan& loop) const {
    const Wafer& wafer = options_.wafer;
    const auto [columns, rows] = options_.widestGrid();
    const auto isExternal = [&](mlir::Value tensor) {
      return storageOf(tensor, body_) == Storage::External || !hasReaders(tensor);
    };
    double cycles = 0;
    double linkBytes = 0;
    double rowBytes = 0;
    for (const auto& [kernel, wanted] : loop.kernels) {
      const Computation work = mlir::cast<graph::StructuredOp>(kernel).computation();
      cycles +=
          uncheckedElementCount(work.extents) * pointCycles(wafer, work) / static_cast<double>(options_.peCount());
      const auto tensors = graph::tensorsOf(kernel);
      const bool hasWeight = work.kind == KernelKind::Product && llvm::any_of(tensors, isExternal);
      for (const auto [tensor, subscripts] : llvm::zip(tensors, work.einsum.subscripts()))
        if (!contains(subscripts, loop.dims.at(kernel)) && (hasWeight || isExternal(tensor)))
          (isExternal(tensor) ? linkBytes : rowBytes) += static_cast<double>(bufferTypeOf(tensor).tensorBytes());
    }
    const double rowCycles = rowBytes / static_cast<double>(rows * kWaveletBytes) * wafer.cyclesPerWavelet;
    return cycles +
           (linkCycles(wafer, columns, linkBytes) + rowCycles) * static_cast<double>(ceilDiv(loop.extent, loop.size));
  }

  void cut(const Family& family) {
    const mlir::Value first = family.members.front();
    const int64_t wantedCount = ceilDiv(elementsOf(first), largestBlock());
    std::vector<std::pair<mlir::Operation*, BlockPlan>> best;
    // Blocks that are small enough come first, and only then the time.
    std::pair<int64_t, double> lowest = {std::numeric_limits<int64_t>::max(), 0};
    for (const int dim : without(allDims(graph::shapeOf(first).size()), samples_.ofTensor(first))) {
      const Cut cut(family, dim);
      if (!cut.isPossible() || cut.extent() == 1) continue;
      auto loops = cut.loops(blockSizeFor(cut.extent(), cut.extent() / wantedCount));
      double cycles = 0;
      for (const BlockPlan& loop : llvm::make_second_range(loops)) cycles += costOf(loop);
      // A block of a few indices lies on few PEs, from which it has far to go.
      cycles *= 1 + static_cast<double>(wantedCount) / static_cast<double>(cut.extent());
      if (const std::pair score(ceilDiv(wantedCount, cut.extent()), cycles); score < lowest) {
        lowest = score;
        best = std::move(loops);
      }
    }
    // Later loops read the results of earlier ones. Statistics, though, each makes afresh from the original kernels.
    llvm::DenseMap<mlir::Value, mlir::Value> merged;
    for (auto& [place, loop] : best) {
      mlir::OpBuilder builder(place);
      loop.replacements = merged;
      for (const auto [whole, result] : llvm::zip(loop.results, createBlocks(builder, loop).getResults()))
        merged[whole] = result;
      replaced_.insert_range(llvm::make_first_range(loop.dims));
    }
    for (auto [whole, result] : merged) whole.replaceAllUsesWith(result);
  }

  mlir::Block& body_;
  const SampleDims& samples_;
  const CompileOptions& options_;
  /// They stay, unused, until the end.
  llvm::DenseSet<mlir::Operation*> replaced_;
};

}  // namespace

void cutBlocks(mlir::ModuleOp module, const CompileOptions& options) {
  for (const mlir::func::FuncOp function : llvm::make_filter_range(module.getOps<mlir::func::FuncOp>(), readsBatch)) {
    hoistPreparations(function);
    const SampleDims samples(function);
    for (mlir::Block* body : bodiesOnWafer(function))
      if (options.sramPressure > 0 || !fitsWithRoomToSpare(*body, options)) BlockCutter(*body, samples, options).run();
  }
}

}  // namespace waferloom
