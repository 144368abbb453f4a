// Joins maps into fewer kernels.
//
// Transposes, broadcasts, constants and masks made from positions cost nothing to repeat, so they are folded into all
// their users. So are large tables made from small ones, such as rotary angles, of which PEs would need many copies.
// Any other map joins its first user, if that runs over the same points and needs no finished reduction.
//
// Needs:  the ops that wl-refine-dims leaves.
// Leaves: the same kinds of op, one for each kernel. Every result of an entry point comes from one of them.
#include <mlir/IR/Dominance.h>
#include <mlir/IR/IRMapping.h>
#include <mlir/IR/PatternMatch.h>
#include <mlir/Transforms/CSE.h>

#include <set>

#include "passes/graph/maps.h"
#include "passes/passes.h"

namespace waferloom {
namespace {

using graph::MapOp;
using graph::StructuredOp;

Einsum einsumOf(MapOp map) { return StructuredOp(map).relation(); }
bool isIota(mlir::Value tensor) { return tensor.getDefiningOp<graph::IotaOp>() != nullptr; }

/// Only transposes or broadcasts a stored tensor.
bool isView(MapOp map) {
  return map && map.getNumOperands() == 1 && map.getNumResults() == 1 && !isIota(map.getOperand(0)) &&
         map.getBody()->without_terminator().empty() && !einsumOf(map).combinesAny();
}

bool isTranspose(MapOp map) { return isView(map) && einsumOf(map).inputs[0].size() == einsumOf(map).outputs[0].size(); }

bool expandsGreatly(MapOp map) {
  constexpr double kSmallestTable = 1 << 16;
  constexpr double kLeastGrowth = 32;
  double stored = 0;
  for (const mlir::Value input : map.getInputs())
    if (const Shape shape = graph::shapeOf(input); !isIota(input) && !shape.empty())
      stored += uncheckedElementCount(shape);
  // Random numbers come from a scalar key, and are dear.
  return stored > 0 &&
         uncheckedElementCount(graph::shapeOf(map.getResult(0))) >= std::max(kSmallestTable, kLeastGrowth * stored);
}

bool isFreeToRepeat(MapOp map) {
  return isView(map) ||
         ((llvm::all_of(map.getInputs(), isIota) || expandsGreatly(map)) && !einsumOf(map).combinesAny());
}

/// Two ops see one tensor as `from` and `to`. Gives the first op's `subscripts` in the second one's letters.
Dims translate(const Dims& subscripts, const Dims& from, const Dims& to) {
  Dims translated;
  for (const int dim : subscripts) translated.push_back(to[positionOf(from, dim).value()]);
  return translated;
}

/// A consumer map with one of its producers' bodies put in front of its own.
class Fusion {
 public:
  /// With `repeat` the producer stays for its other users. Without, its results become the consumer's.
  Fusion(mlir::OpOperand& use, bool repeat)
      : consumer_(mlir::cast<MapOp>(use.getOwner())),
        producer_(use.get().getDefiningOp<MapOp>()),
        consumerEinsum_(einsumOf(consumer_)),
        producerEinsum_(einsumOf(producer_)),
        repeat_(repeat) {
    const Dims from = producerEinsum_.outputs[mlir::cast<mlir::OpResult>(use.get()).getResultNumber()];
    const Dims to = consumerEinsum_.inputs[use.getOperandNumber()];
    for (Dims& subscripts : llvm::concat<Dims>(producerEinsum_.inputs, producerEinsum_.outputs))
      subscripts = translate(subscripts, from, to);

    for (const auto [input, subscripts] : llvm::zip(producer_.getInputs(), producerEinsum_.inputs))
      inputIndex(input, subscripts);
    for (mlir::OpOperand& operand : consumer_->getOpOperands())
      if (!isForwarded(operand)) inputIndex(operand.get(), consumerEinsum_.inputs[operand.getOperandNumber()]);
    for (const mlir::OpResult result : consumer_.getResults()) addOutput(result, consumerEinsum_);
    for (const mlir::OpResult result : producer_.getResults())
      if (!repeat && llvm::any_of(result.getUsers(), [&](mlir::Operation* user) { return user != consumer_; }))
        addOutput(result, producerEinsum_);
  }

  bool isPossible() const {
    std::set<int> dims;
    for (const Dims& subscripts : einsum_.subscripts()) dims.insert(subscripts.begin(), subscripts.end());
    const bool needsProducer =
        llvm::any_of(inputs_, [&](mlir::Value input) { return input.getDefiningOp() == producer_; });
    return std::ssize(dims) == consumerEinsum_.rank() && inputs_.size() + outputs_.size() <= kMaxOperands &&
           combines_.size() <= 1 && (repeat_ || !needsProducer);
  }

  MapOp apply() {
    mlir::OpBuilder builder(consumer_);
    const mlir::Location location =
        repeat_ ? consumer_.getLoc() : builder.getFusedLoc({producer_.getLoc(), consumer_.getLoc()});
    const mlir::ValueRange outputs(outputs_);
    MapOp fused = graph::createMap(
        builder, location, einsum_, inputs_, outputs.getTypes(), combines_.empty() ? Combine::Sum : *combines_.begin(),
        [&](mlir::OpBuilder& body, mlir::ValueRange arguments) { return buildBody(body, arguments); });
    for (auto [output, result] : llvm::zip(outputs_, fused.getResults())) output.replaceAllUsesWith(result);
    consumer_.erase();
    if (producer_.use_empty()) producer_.erase();
    return fused;
  }

 private:
  /// Whether the consumer reads, at each point, just what the producer yields there.
  bool isForwarded(mlir::OpOperand& operand) const {
    if (operand.get().getDefiningOp() != producer_) return false;
    const Dims& written = producerEinsum_.outputs[mlir::cast<mlir::OpResult>(operand.get()).getResultNumber()];
    return written == consumerEinsum_.inputs[operand.getOperandNumber()] &&
           (repeat_ || std::ssize(written) == consumerEinsum_.rank());
  }

  /// Adds the input if it is new.
  size_t inputIndex(mlir::Value tensor, const Dims& subscripts) {
    for (size_t i = 0; i < inputs_.size(); ++i)
      if (inputs_[i] == tensor && einsum_.inputs[i] == subscripts) return i;
    inputs_.push_back(tensor);
    einsum_.inputs.push_back(subscripts);
    return inputs_.size() - 1;
  }

  void addOutput(mlir::OpResult result, const Einsum& owner) {
    const Dims& subscripts = owner.outputs[result.getResultNumber()];
    outputs_.push_back(result);
    einsum_.outputs.push_back(subscripts);
    if (std::ssize(subscripts) < consumerEinsum_.rank())
      combines_.insert(mlir::cast<MapOp>(result.getOwner()).getTakesMax() ? Combine::Max : Combine::Sum);
  }

  llvm::SmallVector<mlir::Value> buildBody(mlir::OpBuilder& builder, mlir::ValueRange arguments) {
    mlir::IRMapping scalars;
    const auto copyBody = [&](MapOp map, const Einsum& einsum) {
      for (mlir::OpOperand& operand : map->getOpOperands()) {
        const unsigned index = operand.getOperandNumber();
        scalars.map(map.getBody()->getArgument(index),
                    map == consumer_ && isForwarded(operand)
                        ? scalars.lookup(operand.get())
                        : arguments[inputIndex(operand.get(), einsum.inputs[index])]);
      }
      for (mlir::Operation& op : map.getBody()->without_terminator()) builder.clone(op, scalars);
      for (const auto [result, yielded] : llvm::zip(map.getResults(), map.getBody()->getTerminator()->getOperands()))
        scalars.map(result, scalars.lookup(yielded));
    };
    copyBody(producer_, producerEinsum_);
    copyBody(consumer_, consumerEinsum_);
    return llvm::map_to_vector(outputs_, [&](mlir::Value output) { return scalars.lookup(output); });
  }

  MapOp consumer_;
  MapOp producer_;
  Einsum consumerEinsum_;
  /// In the consumer's letters.
  Einsum producerEinsum_;
  bool repeat_;

  Einsum einsum_;
  llvm::SmallVector<mlir::Value> inputs_;
  llvm::SmallVector<mlir::Value> outputs_;
  std::set<Combine> combines_;
};

/// The ops before the one in hand. Asking the block instead would renumber it after every fusion.
using EarlierOps = llvm::DenseSet<mlir::Operation*>;

/// A product that is rounded at once takes half the room while it waits for the map's other inputs.
bool roundsAWaitingProduct(MapOp producer, MapOp consumer) {
  if (producer.getNumOperands() != 1 || producer.getNumResults() != 1 ||
      !producer.getOperand(0).getDefiningOp<graph::ProductOp>() || !graph::halfFormatOf(producer.getResult(0)))
    return false;
  const Einsum einsum = einsumOf(consumer);
  return llvm::any_of(consumer->getOpOperands(), [&](mlir::OpOperand& other) {
    return other.get() != producer.getResult(0) && !isIota(other.get()) &&
           std::ssize(einsum.inputs[other.getOperandNumber()]) == einsum.rank();
  });
}

/// Joining moves the producer down to the consumer, which must therefore be its first user.
bool canJoin(mlir::OpOperand& use, const EarlierOps& earlier) {
  const auto result = mlir::cast<mlir::OpResult>(use.get());
  const auto producer = mlir::cast<MapOp>(result.getOwner());
  const auto consumer = mlir::cast<MapOp>(use.getOwner());
  return !einsumOf(producer).combines(result.getResultNumber()) &&
         einsumOf(producer).rank() == einsumOf(consumer).rank() && !roundsAWaitingProduct(producer, consumer) &&
         llvm::none_of(producer->getUsers(),
                       [&](mlir::Operation* user) { return user != consumer && earlier.contains(user); });
}

/// Returns the map that replaces `consumer`, or null if no producer could be taken in.
MapOp absorbOneProducer(MapOp consumer, bool repeat, const EarlierOps& earlier) {
  for (mlir::OpOperand& use : consumer->getOpOperands()) {
    auto producer = use.get().getDefiningOp<MapOp>();
    if (!producer || !(repeat ? isFreeToRepeat(producer) : canJoin(use, earlier))) continue;
    if (Fusion fusion(use, repeat); fusion.isPossible()) return fusion.apply();
  }
  return {};
}

void absorbProducers(mlir::func::FuncOp function, bool repeat) {
  EarlierOps earlier;
  for (mlir::Operation& op : llvm::make_early_inc_range(function.getOps())) {
    mlir::Operation* finished = &op;
    for (auto map = mlir::dyn_cast<MapOp>(op); map; map = absorbOneProducer(map, repeat, earlier)) finished = map;
    earlier.insert(finished);
  }
}

void readThroughTransposes(StructuredOp op) {
  Einsum einsum = op.relation();
  for (mlir::OpOperand& use : op->getOpOperands()) {
    auto transpose = use.get().getDefiningOp<MapOp>();
    if (!isTranspose(transpose)) continue;
    Dims& subscripts = einsum.inputs[use.getOperandNumber()];
    subscripts = translate(einsumOf(transpose).inputs[0], einsumOf(transpose).outputs[0], subscripts);
    use.set(transpose.getOperand(0));
  }
  op.setRelation(einsum);
}

/// Whether a kernel still has all its dimensions if it reads `tensor` without those at the positions `dropped`.
bool canReadNarrowed(mlir::Operation* user, mlir::Value tensor, const Dims& dropped) {
  if (!mlir::isa<MapOp, graph::ProductOp>(user)) return false;
  const Einsum einsum = mlir::cast<StructuredOp>(user).relation();
  Dims lost = allDims(einsum.rank());
  for (const auto [input, subscripts] : llvm::zip(user->getOperands(), einsum.inputs))
    for (const auto [position, dim] : llvm::enumerate(subscripts))
      if (input != tensor || !contains(dropped, static_cast<int>(position))) std::erase(lost, dim);
  if (mlir::isa<MapOp>(user))
    for (const Dims& subscripts : einsum.outputs) lost = without(lost, subscripts);
  return lost.empty();
}

/// Takes from a map the dimensions along which it only repeats, as when heads share their keys. Its users repeat
/// instead.
void leaveBroadcastToUsers(MapOp map) {
  Einsum einsum = einsumOf(map);
  if (map.getNumResults() != 1 || einsum.combinesAny() || map.getNumOperands() == 0) return;
  Dims repeated = einsum.outputs[0];
  for (const Dims& subscripts : einsum.inputs) repeated = without(repeated, subscripts);
  const Dims dims = allDims(einsum.rank());
  const Dims dropped = translate(repeated, einsum.outputs[0], dims);
  mlir::Value result = map.getResult(0);
  if (repeated.empty() ||
      !llvm::all_of(result.getUsers(), [&](mlir::Operation* user) { return canReadNarrowed(user, result, dropped); }))
    return;

  const Dims kept = without(dims, dropped);
  for (mlir::OpOperand& use : result.getUses()) {
    auto user = mlir::cast<StructuredOp>(use.getOwner());
    Einsum relation = user.relation();
    Dims& subscripts = relation.inputs[use.getOperandNumber()];
    subscripts = translate(kept, dims, subscripts);
    user.setRelation(relation);
  }
  result.setType(mlir::cast<mlir::RankedTensorType>(result.getType()).clone(extentsOf(graph::shapeOf(result), kept)));
  const Dims letters = without(einsum.outputs[0], repeated);
  einsum.outputs[0] = letters;
  for (Dims& subscripts : llvm::concat<Dims>(einsum.inputs, einsum.outputs))
    subscripts = translate(subscripts, letters, dims);
  StructuredOp(map).setRelation(einsum);
}

/// A transpose that is left feeds a result of the entry point. Its producer can write that order itself.
void writeThroughTranspose(MapOp transpose) {
  if (!isTranspose(transpose)) return;
  auto source = mlir::dyn_cast<mlir::OpResult>(transpose.getOperand(0));
  if (!source || !source.hasOneUse()) return;
  auto producer = mlir::cast<StructuredOp>(source.getOwner());
  Einsum einsum = producer.relation();
  Dims& subscripts = einsum.outputs[source.getResultNumber()];
  subscripts = translate(einsumOf(transpose).outputs[0], einsumOf(transpose).inputs[0], subscripts);
  producer.setRelation(einsum);
  source.setType(transpose.getResult(0).getType());
  transpose.getResult(0).replaceAllUsesWith(source);
  transpose.erase();
}

/// Kernels run along their last dimension, so letter them in the order in which their largest tensor is stored.
void followStorageOrder(MapOp map) {
  Einsum einsum = einsumOf(map);
  const Dims dims = allDims(einsum.rank());
  const auto tensors = llvm::concat<Dims>(einsum.outputs, einsum.inputs);
  const auto largest = llvm::find_if(tensors, [&](const Dims& subscripts) { return subscripts.size() == dims.size(); });
  if (largest == tensors.end()) return;
  const Dims letters = translate(dims, *largest, dims);
  for (Dims& subscripts : tensors) subscripts = translate(subscripts, dims, letters);
  StructuredOp(map).setRelation(einsum);
}

void copyReturnedArguments(mlir::func::FuncOp function) {
  mlir::Operation* results = function.front().getTerminator();
  graph::Builder builder(results->getLoc(), results);
  for (mlir::OpOperand& result : results->getOpOperands())
    if (mlir::isa<mlir::BlockArgument>(result.get())) result.set(createCopy(builder, result.get()));
}

}  // namespace

void fuse(mlir::ModuleOp module, const CompileOptions& /*options*/) {
  for (mlir::func::FuncOp function : module.getOps<mlir::func::FuncOp>()) {
    absorbProducers(function, /*repeat=*/true);
    eraseUnused(function);
    for (const MapOp map : function.getOps<MapOp>()) leaveBroadcastToUsers(map);
    for (const StructuredOp op : function.getOps<StructuredOp>()) readThroughTransposes(op);
    eraseUnused(function);
    for (const MapOp map : llvm::make_early_inc_range(function.getOps<MapOp>())) writeThroughTranspose(map);
    absorbProducers(function, /*repeat=*/false);
    copyReturnedArguments(function);

    // Only inside kernels: merging equal kernels would keep forward tensors in SRAM that backward can recompute.
    mlir::IRRewriter rewriter(module.getContext());
    for (const MapOp map : function.getOps<MapOp>()) {
      followStorageOrder(map);
      mlir::DominanceInfo dominance(map);
      mlir::eliminateCommonSubExpressions(rewriter, dominance, map);
    }
  }
}

}  // namespace waferloom
