// Removes every reshape, by splitting each dimension into the factors that any reshape needs of it.
//
//   65x30 -> reshape -> 5x13x3x10     becomes 5x13x3x10 on both sides, and wherever those dimensions lead
//
// A layout then passes through what was a reshape, however unevenly it splits. Dimensions of extent 1 have no factors
// and vanish. Elements keep their row-major order, so the tensors in external memory do not change.
// A reshape that has no such factors, as from 4x6 to 6x4, moves its elements by lookups instead.
//
// Needs:  the ops that wl-decompose leaves.
// Leaves: only map, product, lookup and iota.
#include <llvm/ADT/IntEqClasses.h>
#include <llvm/ADT/MapVector.h>

#include <set>

#include "passes/graph/maps.h"
#include "passes/graph/regroup.h"
#include "passes/passes.h"

namespace waferloom {
namespace {

/// The strides at which a range is cut into factors, with 1 and its extent: {1, 10, 30} is 3x10.
using Cuts = std::set<int64_t>;

/// A dimension of an op.
struct CutDim {
  int letter = 0;
  Shape factors;
  /// For each of the op's tensors, whether it is too finely cut to be moved.
  std::vector<bool> stay = {false, false, false};
};

/// By op, the dimensions that earlier rounds have isolated.
using Isolated = llvm::DenseMap<mlir::Operation*, Dims>;

class DimRefiner {
 public:
  DimRefiner(mlir::func::FuncOp function, Isolated& isolated) : function_(function), isolated_(isolated) {}

  /// If some reshapes stand in the way, it replaces those and returns false, so that it has to run again.
  bool run() {
    for (const mlir::Value argument : function_.getArguments()) addTensor(argument);
    for (mlir::Operation& op : function_.getOps())
      for (const mlir::Value result : op.getResults()) addTensor(result);
    for (const graph::StructuredOp op : function_.getOps<graph::StructuredOp>()) joinDims(op);
    for (bool changed = true; changed;) {
      changed = false;
      for (const graph::ReshapeOp reshape : function_.getOps<graph::ReshapeOp>()) changed |= shareCuts(reshape);
    }
    for (graph::LookupOp lookup : function_.getOps<graph::LookupOp>()) markIndexed(lookup);
    if (removeObstacles()) {
      turnIntoMaps(function_);
      return false;
    }
    rewrite();
    return true;
  }

 private:
  void addTensor(mlir::Value tensor) {
    firstDim_[tensor] = cuts_.size();
    for (const int64_t extent : graph::shapeOf(tensor)) cuts_.push_back({1, extent});
    classes_.grow(cuts_.size());
  }

  Cuts& cutsOf(mlir::Value tensor, size_t dim) { return cuts_[classes_.findLeader(firstDim_[tensor] + dim)]; }

  Shape factorsOf(mlir::Value tensor, size_t dim) {
    const Cuts& cuts = cutsOf(tensor, dim);
    Shape factors;
    if (cuts.size() == 1 && indexed_.contains(&cuts)) return {1};
    for (auto cut = cuts.rbegin(); *cut > 1; ++cut) factors.push_back(*cut / *std::next(cut));
    return factors;
  }

  /// Dimensions with the same subscript must be cut alike.
  void joinDims(graph::StructuredOp op) {
    llvm::SmallDenseMap<int, unsigned> firstWithSubscript;
    for (const auto [tensor, subscripts] : llvm::zip(graph::tensorsOf(op), op.relation().subscripts()))
      for (const auto [dim, subscript] : llvm::enumerate(subscripts)) {
        const unsigned node = firstDim_[tensor] + dim;
        classes_.join(node, firstWithSubscript.try_emplace(subscript, node).first->second);
      }
  }

  /// The tensor and the dimension of it that a lookup indexes.
  static std::pair<mlir::Value, int> indexedBy(graph::LookupOp lookup) {
    const Einsum einsum = graph::StructuredOp(lookup).relation();
    const int letter = static_cast<int>(lookup.getDim());
    if (const std::optional<int> dim = positionOf(einsum.inputs[1], letter)) return {lookup.getValues(), *dim};
    return {lookup.getResult(), positionOf(einsum.outputs[0], letter).value()};
  }

  void markIndexed(graph::LookupOp lookup) {
    const auto [tensor, dim] = indexedBy(lookup);
    indexed_.insert(&cutsOf(tensor, dim));
  }

  bool removeObstacles() {
    std::set<const Cuts*> reshaped;
    for (const graph::ReshapeOp reshape : function_.getOps<graph::ReshapeOp>())
      for (const mlir::Value side : graph::tensorsOf(reshape))
        forEachDim(side, [&](const Cuts& cuts, int64_t /*stride*/) { reshaped.insert(&cuts); });
    std::vector<std::pair<graph::StructuredOp, CutDim>> toIsolate;
    for (const graph::StructuredOp op : function_.getOps<graph::StructuredOp>()) {
      std::optional<CutDim> dim = cutIndexedDim(op, reshaped);
      if (!dim) dim = dimThatOverflowsRank(op);
      if (dim) toIsolate.emplace_back(op, *dim);
    }
    for (const auto& [op, dim] : toIsolate) isolateDim(op, dim.letter, dim.factors, dim.stay);
    for (const auto& [reshape, dim] : crossing_) regroupByLookups(mlir::cast<graph::ReshapeOp>(reshape), dim);
    return !toIsolate.empty() || !crossing_.empty();
  }

  /// A lookup indexes exactly one dimension, and a reshape would drop one of extent 1.
  std::optional<CutDim> cutIndexedDim(graph::StructuredOp op, const std::set<const Cuts*>& reshaped) {
    auto lookup = mlir::dyn_cast<graph::LookupOp>(op.getOperation());
    if (!lookup) return std::nullopt;
    const auto [tensor, dim] = indexedBy(lookup);
    const Cuts& cuts = cutsOf(tensor, dim);
    const int letter = static_cast<int>(lookup.getDim());
    if (cuts.size() > 2) return CutDim{letter, factorsOf(tensor, dim)};
    return cuts.size() == 1 && reshaped.contains(&cuts) ? std::optional(CutDim{letter}) : std::nullopt;
  }

  /// For an op with more factors than a kernel has dimensions: its most finely cut one.
  std::optional<CutDim> dimThatOverflowsRank(graph::StructuredOp op) {
    const Einsum einsum = op.relation();
    std::vector<Shape> factors(einsum.rank());
    std::vector<bool> stay;
    for (const auto [tensor, subscripts] : llvm::zip(graph::tensorsOf(op), einsum.subscripts())) {
      size_t rank = 0;
      for (const auto [dim, letter] : llvm::enumerate(subscripts))
        rank += (factors[letter] = factorsOf(tensor, dim)).size();
      // The lookup that moved it would have one dimension more.
      stay.push_back(rank >= kMaxRank);
    }
    size_t rank = 0;
    for (const Shape& each : factors) rank += each.size();
    if (rank <= kMaxRank) return std::nullopt;
    // Moving only some of its tensors helps if the cuts come from those, as from a convolution's images and result.
    if (llvm::is_contained(stay, true) && mlir::isa<graph::MapOp>(op)) return std::nullopt;
    const Dims untried = without(allDims(factors.size()), isolated_[op]);
    const auto finest = std::ranges::max_element(untried, {}, [&](int letter) { return factors[letter].size(); });
    if (finest == untried.end() || factors[*finest].size() < 2) return std::nullopt;
    isolated_[op].push_back(*finest);
    return CutDim{*finest, factors[*finest], stay};
  }

  /// Calls `visit` with the cuts and the stride of each dimension.
  void forEachDim(mlir::Value tensor, llvm::function_ref<void(Cuts&, int64_t)> visit) {
    const Shape shape = graph::shapeOf(tensor);
    int64_t stride = 1;
    for (size_t dim = shape.size(); dim-- > 0; stride *= shape[dim]) visit(cutsOf(tensor, dim), stride);
  }

  /// Gives each side of a reshape the other's cuts. Returns whether any was new.
  bool shareCuts(graph::ReshapeOp reshape) {
    Cuts flat = {1};
    for (const mlir::Value side : graph::tensorsOf(reshape))
      forEachDim(side, [&](const Cuts& cuts, int64_t stride) {
        for (const int64_t cut : cuts) flat.insert(cut * stride);
      });
    const auto crossed =
        std::ranges::adjacent_find(flat, [](int64_t inner, int64_t outer) { return outer % inner != 0; });
    if (crossed != flat.end()) {
      const Shape shape = graph::shapeOf(reshape.getInput());
      int dim = static_cast<int>(shape.size()) - 1;
      for (int64_t span = shape[dim]; span <= *crossed;) span *= shape[--dim];
      crossing_.try_emplace(reshape, dim);
      return false;
    }
    bool changed = false;
    for (const mlir::Value side : graph::tensorsOf(reshape))
      forEachDim(side, [&](Cuts& cuts, int64_t stride) {
        const int64_t end = *cuts.rbegin() * stride;
        for (const int64_t cut : flat)
          if (cut > stride && cut < end) changed |= cuts.insert(cut / stride).second;
      });
    return changed;
  }

  void rewriteEinsum(graph::StructuredOp op) {
    Einsum einsum = op.relation();
    std::vector<Dims> factors(einsum.rank());
    for (const auto [tensor, subscripts] : llvm::zip(graph::tensorsOf(op), einsum.subscripts()))
      for (const auto [dim, subscript] : llvm::enumerate(subscripts))
        factors[subscript].resize(factorsOf(tensor, dim).size());
    int rank = 0;
    for (Dims& dims : factors)
      for (int& dim : dims) dim = rank++;
    if (rank > kMaxRank)
      refuse(op, fmt::format("needs {} dimensions, counting each part into which a view splits one, and a kernel has "
                             "at most {}. A batch of 1 needs one less",
                             rank, kMaxRank));

    for (Dims& subscripts : llvm::concat<Dims>(einsum.inputs, einsum.outputs)) {
      Dims refined;
      for (const int subscript : subscripts) llvm::append_range(refined, factors[subscript]);
      subscripts = refined;
    }
    op.setRelation(einsum);
    if (auto lookup = mlir::dyn_cast<graph::LookupOp>(op.getOperation()))
      lookup.setDim(factors[lookup.getDim()].front());
  }

  void rewrite() {
    for (const graph::StructuredOp op : function_.getOps<graph::StructuredOp>()) rewriteEinsum(op);
    for (mlir::Value tensor : llvm::make_first_range(firstDim_)) {
      Shape refined;
      for (const int dim : allDims(graph::shapeOf(tensor).size())) llvm::append_range(refined, factorsOf(tensor, dim));
      tensor.setType(mlir::cast<mlir::RankedTensorType>(tensor.getType()).clone(refined));
    }
    for (graph::ReshapeOp reshape : llvm::make_early_inc_range(function_.getOps<graph::ReshapeOp>())) {
      reshape.replaceAllUsesWith(reshape.getInput());
      reshape.erase();
    }
    mlir::Block& body = function_.front();
    function_.setType(mlir::FunctionType::get(function_.getContext(), body.getArgumentTypes(),
                                              body.getTerminator()->getOperandTypes()));
  }

  mlir::func::FuncOp function_;
  Isolated& isolated_;
  /// Every dimension of every tensor has a number; these are each tensor's first.
  llvm::DenseMap<mlir::Value, unsigned> firstDim_;
  llvm::IntEqClasses classes_;
  /// Only the entry of each class's leader is used.
  std::vector<Cuts> cuts_;
  /// Those that a lookup indexes, which must stay even with an extent of 1.
  std::set<const Cuts*> indexed_;
  /// The reshapes whose two sides cannot be cut alike, each with a dimension of its input where that shows.
  llvm::MapVector<mlir::Operation*, int> crossing_;
};

}  // namespace

void refineDims(mlir::ModuleOp module, const CompileOptions& /*options*/) {
  Isolated isolated;
  for (const mlir::func::FuncOp function : module.getOps<mlir::func::FuncOp>())
    for (bool isDone = false; !isDone;) isDone = DimRefiner(function, isolated).run();
}

}  // namespace waferloom
