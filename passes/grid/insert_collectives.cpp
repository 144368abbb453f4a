// Turns each entry point into a grid program, in which every movement of data is an op.
//
// A kernel on the wafer gets its weights and batch by a stream, and other inputs by a gather or reshard unless its PEs
// hold them already. Partial results are reduced, and results of the entry point are spilled as soon as they exist.
// Blocks become repeats, in which what is taken or joined is a part of its whole.
// In a pipeline, each phase gets a draft marker, and a tensor comes to each stage once, from the stage that got it
// last.
//
// Needs:  the placements from wl-choose-layouts or wl-place-stages.
// Leaves: grid programs whose movements are whole, and whose buffers have no addresses. Only the movements of
//         `graph.spill` and `graph.fetch` are asynchronous.
#include <llvm/ADT/TypeSwitch.h>

#include "ir/grid/ops.h"
#include "passes/graph/maps.h"
#include "passes/graph/residence.h"
#include "passes/grid/conversions.h"
#include "passes/grid/emitter.h"
#include "passes/grid/resting.h"
#include "passes/passes.h"

namespace waferloom {
namespace {

/// The share of a product's operand that travels. A sparse weight goes without its zeros, but with a 16-bit index.
double densityOf(mlir::Operation* product, const BufferType& type, bool isWeight) {
  if (!isWeight) return graph::shareOf(product, graph::kRoutedAttr);
  const auto bytes = static_cast<double>(type.elementBytes());
  return std::min(1.0, graph::shareOf(product, graph::kNonzeroAttr) * (bytes + 2) / bytes);
}

class ProgramBuilder {
 public:
  ProgramBuilder(mlir::func::FuncOp function, const CompileOptions& options)
      : function_(function), options_(options), emit_(function.getLoc(), function) {}

  void build() {
    auto program = grid::ProgramOp::create(emit_, function_.getName(), options_.wafer.usableSramBytes());
    emit_.createBlock(&program.getRegion());
    declareExternals();
    lower(function_.front());
    for (const auto& [buffer, target] : lateStores_) store(buffer, target);
    // The bodies move last, since lowering reads them in the graph to tell which tensors have 16 bits.
    for (const auto [from, to] : bodies_) to->takeBody(*from);
  }

 private:
  /// Where a tensor goes that a terminator names.
  struct Target {
    mlir::Value buffer;
    /// Absent if it replaces what is there.
    std::optional<Combine> combine;
    /// The argument that holds its old value, if the entry point reads that.
    mlir::Value argument;

    bool isInSram() const { return grid::typeOf(buffer).layout.has_value(); }
  };
  struct Copy {
    mlir::Value buffer;
    int64_t lastReader = 0;
  };

  void declareExternals() {
    const auto declare = [&](mlir::Value tensor, mlir::StringAttr name) {
      if (!name) refuse(function_, "needs a graph.name on every argument and result");
      return emit_.allocate({graph::shapeOf(tensor), graph::elementTypeOf(tensor)}, name);
    };
    llvm::DenseMap<mlir::StringAttr, mlir::Value> arguments;
    for (const mlir::BlockArgument argument : function_.getArguments()) {
      const auto name = function_.getArgAttrOfType<mlir::StringAttr>(argument.getArgNumber(), graph::kNameAttr);
      buffers_[argument] = declare(argument, name);
      if (isBatch(argument)) buffers_[argument].getDefiningOp()->setAttr(graph::kBatchAttr, emit_.getUnitAttr());
      arguments[name] = argument;
    }
    for (mlir::OpOperand& result : function_.front().getTerminator()->getOpOperands()) {
      const auto name = function_.getResultAttrOfType<mlir::StringAttr>(result.getOperandNumber(), graph::kNameAttr);
      const mlir::Value argument = arguments.lookup(name);
      const bool sameShape = argument && argument.getType() == result.get().getType();
      const bool adds = function_.getResultAttr(result.getOperandNumber(), graph::kAddAttr) != nullptr;
      targets_[result.get()].push_back({sameShape ? buffers_[argument] : declare(result.get(), name),
                                        adds ? std::optional(Combine::Sum) : std::nullopt, argument});
    }
  }

  void lower(mlir::Block& block) {
    for (mlir::Operation& op : block.without_terminator()) {
      emit_.setLoc(op.getLoc());
      awaitInputs(op);
      llvm::TypeSwitch<mlir::Operation*>(&op)
          .Case<graph::StructuredOp, graph::BlocksOp, graph::IotaOp, graph::TakeOp, graph::SpillOp, graph::FetchOp>(
              [&](auto known) { this->lower(known); })
          .Default([](mlir::Operation* other) { refuse(other, "is not a kernel; run the graph passes first"); });
    }
  }

  void awaitInputs(mlir::Operation& op) {
    if (arriving_.empty()) return;
    for (const mlir::Value input : op.getOperands())
      if (arriving_.erase(input)) grid::WaitOp::create(emit_, buffers_[input], nullptr);
    if (auto blocks = mlir::dyn_cast<graph::BlocksOp>(op))
      for (mlir::Region& body : blocks.getBodies())
        for (mlir::Operation& inner : body.front()) awaitInputs(inner);
  }

  void lower(graph::IotaOp iota) { buffers_[iota] = emit_.iota(bufferTypeOf(iota)); }

  void lower(graph::TakeOp take) {
    const int64_t first = take->getParentOfType<graph::BlocksOp>().firstOf(*take->getParentRegion());
    buffers_[take] =
        emit_.part(buffers_[take.getInput()], graph::shapeOf(take), static_cast<int>(take.getDim()), first);
  }

  void lower(graph::SpillOp spill) {
    if (spill.getBlockwise()) {
      // By value, since the insertion may move the map's entries.
      buffers_[spill] = buffers_.lookup(spill.getInput());
    } else if (arriving_.erase(spill)) {
      grid::WaitOp::create(emit_, buffers_[spill], nullptr);
    }
  }

  void lower(graph::FetchOp fetch) {
    const BufferType type = bufferTypeOf(fetch, placementOf(fetch));
    const mlir::Value source = buffers_[fetch.getInput()];
    if (const std::optional<Layout> stopover = stopoverFor(type, options_)) {
      buffers_[fetch] = emit_.bring(emit_.bring(source, *stopover), type.layout.value());
      return;
    }
    buffers_[fetch] = emit_.allocate(type);
    emit_.move(MovementKind::Stream, source, buffers_[fetch], {.async = true, .background = true});
    arriving_.insert(fetch);
  }

  /// What every column holds leaves as it would come, by a stopover. It is small, so it goes at once.
  void startSpill(graph::SpillOp spill, mlir::Value source) {
    const std::optional<Layout> stopover = stopoverFor(grid::typeOf(source), options_);
    buffers_[spill] = emit_.allocate(bufferTypeOf(spill));
    emit_.move(MovementKind::Spill, stopover ? emit_.bring(source, *stopover) : source, buffers_[spill],
               {.async = !stopover});
    if (!stopover) arriving_.insert(spill);
  }

  void lower(graph::StructuredOp op) {
    const Computation work = op.computation();
    const std::optional<Layout> placement = placementOf(op);
    if (const std::optional<Phase> phase = grid::phaseOf(op); phase && std::exchange(phase_, phase) != phase) {
      grid::PhaseOp::create(emit_, phase->lag, phase->turn, /*draft=*/true);
      copies_.clear();
    }
    const auto inputs = llvm::map_to_vector(op->getOpOperands(), [&](mlir::OpOperand& use) {
      if (!placement) return buffers_[use.get()];
      return fetch(use, operandLayout(*placement, work.extents, work.einsum.inputs[use.getOperandNumber()]));
    });
    const auto outputs = llvm::map_to_vector(op->getResults(), [&](mlir::OpResult result) {
      if (!placement) return externalOutput(result, work);
      const Dims& subscripts = work.einsum.outputs[result.getResultNumber()];
      return emit_.allocate(bufferTypeOf(result, resultLayout(*placement, work.extents, subscripts, work.combine)));
    });
    mlir::Operation* kernel =
        grid::createKernel(emit_, op.getLoc(), {.computation = work, .placement = placement}, inputs, outputs);
    if (const mlir::Attribute why = op->getDiscardableAttr(grid::kWhyAttr)) kernel->setAttr(grid::kWhyAttr, why);
    if (work.kind == KernelKind::Map) bodies_.emplace_back(&op->getRegion(0), &kernel->getRegion(0));
    ++kernelCount_;
    for (const auto [result, buffer] : llvm::zip(op->getResults(), outputs)) settle(result, buffer);
  }

  void lower(graph::BlocksOp blocks) {
    std::vector<std::vector<Target>> destinations;
    for (const mlir::OpResult result : blocks.getResults()) destinations.push_back(destinationsOf(blocks, result));
    for (mlir::Region& body : blocks.getBodies()) {
      const mlir::OpBuilder::InsertionGuard afterTheRepeat(emit_);
      const int64_t first = blocks.firstOf(body);
      auto repeat = grid::RepeatOp::create(emit_, blocks.getLoc(), blocks.roundsOf(body), nullptr);
      if (blocks.getSamples()) repeat.setSamples(samplesOf(blocks, body));
      emit_.createBlock(&repeat.getRegion());
      for (mlir::OpOperand& yielded : body.front().getTerminator()->getOpOperands()) {
        const unsigned number = yielded.getOperandNumber();
        for (Target target : destinations[number]) {
          if (!blocks.combineOf(number))
            target.buffer = emit_.part(target.buffer, graph::shapeOf(yielded.get()), blocks.joinedDimOf(number), first);
          targets_[yielded.get()].push_back(target);
        }
      }
      copies_.clear();
      lower(body.front());
      copies_.clear();
    }
    for (const mlir::OpResult result : blocks.getResults())
      if (const mlir::Value buffer = buffers_.lookup(result)) settle(result, buffer);
  }

  static int64_t samplesOf(graph::BlocksOp blocks, mlir::Region& body) {
    const auto takes = body.getOps<graph::TakeOp>();
    return takes.empty() ? static_cast<int64_t>(blocks.getSize())
                         : graph::shapeOf(*takes.begin())[(*takes.begin()).getDim()];
  }

  /// The result's own targets, if the blocks can go straight there. Else a new buffer.
  std::vector<Target> destinationsOf(graph::BlocksOp blocks, mlir::OpResult result) {
    const std::optional<Combine> combine = blocks.combineOf(result.getResultNumber());
    const bool leaves = leavesBlockwise(result);
    const auto takesBlocks = [&](const Target& target) {
      return !target.argument && (!combine || target.combine == combine);
    };
    if (leaves && !hasReaders(result) && llvm::all_of(targets_[result], takesBlocks)) return targets_[result];
    buffers_[result] =
        emit_.allocate(bufferTypeOf(result, leaves ? std::nullopt : std::optional(restingLayoutOf(result))));
    if (combine) emit_.fillWithIdentity(buffers_[result], *combine);
    return {{buffers_[result], combine}};
  }

  /// Where a tensor rests in the stage that wants it in this layout.
  mlir::Value inStage(mlir::Value tensor, const Layout& wanted) {
    llvm::SmallVector<mlir::Value>& stays = stays_[tensor];
    if (stays.empty()) stays.push_back(buffers_[tensor]);
    for (const mlir::Value stay : stays)
      if (const std::optional<Layout> held = grid::typeOf(stay).layout; held && held->rectangle == wanted.rectangle)
        return stay;
    return stays.emplace_back(emit_.bring(stays.back(), landingLayout(bufferTypeOf(tensor, wanted))));
  }

  /// A buffer from which the reader's PEs can take this input.
  mlir::Value fetch(mlir::OpOperand& use, const Layout& layout) {
    mlir::Value source = buffers_[use.get()];
    if (grid::wholeOf(source).getDefiningOp<grid::IotaOp>()) return source;
    if (phase_ && !source.getDefiningOp<grid::ExternalOp>()) source = inStage(use.get(), layout);
    const BufferType held = grid::typeOf(source);
    const double density = densityOf(use.getOwner(), held, /*isWeight=*/!held.layout);
    if (const std::optional<Layout> stopover =
            held.layout ? std::nullopt : stopoverFor(bufferTypeOf(use.get(), layout), options_))
      return emit_.bring(emit_.bring(source, *stopover, density), layout, density);
    if (!held.layout || density < 1) return emit_.bring(source, layout, density);
    if (GridEmitter::holds(source, layout)) return source;

    Copy& copy = copies_[use.get()];
    if (!copy.buffer || grid::typeOf(copy.buffer).layout != layout ||
        !worthKeeping(grid::typeOf(copy.buffer), kernelCount_ - copy.lastReader, options_))
      copy.buffer = emit_.bring(source, layout);
    copy.lastReader = kernelCount_;
    return copy.buffer;
  }

  /// Whether the op that gives `written`, or a later one, still needs the old value of `target`. Reading each element
  /// just before writing it, as an optimizer does, is no obstacle.
  static bool isStillRead(const Target& target, mlir::OpResult written, const std::optional<Einsum>& inPlace) {
    if (!target.argument) return false;
    return llvm::any_of(target.argument.getUses(), [&](mlir::OpOperand& use) {
      if (use.getOwner() != written.getOwner())
        return written.getOwner()->isBeforeInBlock(written.getParentBlock()->findAncestorOpInBlock(*use.getOwner()));
      return !inPlace || inPlace->inputs[use.getOperandNumber()] != inPlace->outputs[written.getResultNumber()];
    });
  }

  /// Off the wafer a result goes straight to its target where that is safe, and else to a temporary.
  mlir::Value externalOutput(mlir::OpResult result, const Computation& work) {
    const bool isPointwise = work.isPointwise(result.getResultNumber());
    for (const Target& target : targets_[result])
      if (!target.combine && !isStillRead(target, result, isPointwise ? std::optional(work.einsum) : std::nullopt))
        return target.buffer;
    return emit_.allocate(bufferTypeOf(result));
  }

  /// Stores a new result where it is wanted, and completes it for the kernels that read it.
  void settle(mlir::OpResult result, mlir::Value buffer) {
    const std::vector<Target> targets = targets_.lookup(result);
    const BufferType produced = grid::typeOf(buffer);
    for (const Target& target : targets) {
      if (target.buffer == buffer || target.isInSram()) continue;
      if (isStillRead(target, result, std::nullopt)) {
        lateStores_.emplace_back(buffer, target);
      } else {
        store(buffer, target, densityOf(result.getOwner(), produced, /*isWeight=*/true));
      }
    }
    buffers_[result] = buffer;
    if (!produced.layout) return;

    if (produced.layout->partial() && rests(result)) {
      buffers_[result] = emit_.allocate(bufferTypeOf(result, restingLayoutOf(result)));
      emit_.move(MovementKind::Reduce, buffer, buffers_[result],
                 {.density = densityOf(result.getOwner(), produced, /*isWeight=*/false)});
    }
    const mlir::Value complete = buffers_[result];
    for (const Target& target : llvm::make_filter_range(targets, std::mem_fn(&Target::isInSram)))
      store(complete, target);
    for (mlir::Operation* user : result.getUsers())
      if (auto spill = mlir::dyn_cast<graph::SpillOp>(user)) startSpill(spill, complete);
  }

  void store(mlir::Value buffer, const Target& target, double density = 1) {
    const std::optional<Layout> destination = grid::typeOf(target.buffer).layout;
    if (!grid::typeOf(buffer).layout) {
      emit_.combineInto(target.buffer, buffer, target.combine);
    } else if (!destination && target.combine == Combine::Max) {
      // A port can only add.
      const mlir::Value term = emit_.allocate(grid::typeOf(target.buffer));
      emit_.move(MovementKind::Spill, buffer, term);
      emit_.combineInto(target.buffer, term, target.combine);
    } else if (!destination) {
      emit_.move(MovementKind::Spill, buffer, target.buffer, {.add = target.combine.has_value(), .density = density});
    } else if (target.buffer.getDefiningOp<grid::PartOp>()) {
      emit_.move(MovementKind::Reshard, buffer, target.buffer);
    } else {
      emit_.combineInto(target.buffer, emit_.bring(buffer, *destination), target.combine);
    }
  }

  mlir::func::FuncOp function_;
  const CompileOptions& options_;
  GridEmitter emit_;
  int64_t kernelCount_ = 0;
  /// Where each tensor rests.
  llvm::DenseMap<mlir::Value, mlir::Value> buffers_;
  /// The latest converted copy of each tensor.
  llvm::DenseMap<mlir::Value, Copy> copies_;
  /// In a pipeline: the phase in hand, and for each tensor its buffer in every stage that it has reached.
  std::optional<Phase> phase_;
  llvm::DenseMap<mlir::Value, llvm::SmallVector<mlir::Value>> stays_;
  /// Spilled or fetched, and not yet waited for.
  llvm::DenseSet<mlir::Value> arriving_;
  llvm::DenseMap<mlir::Value, std::vector<Target>> targets_;
  std::vector<std::pair<mlir::Value, Target>> lateStores_;
  /// Of each map, and of its grid op.
  std::vector<std::pair<mlir::Region*, mlir::Region*>> bodies_;
};

}  // namespace

void insertCollectives(mlir::ModuleOp module, const CompileOptions& options) {
  for (mlir::func::FuncOp function : llvm::make_early_inc_range(module.getOps<mlir::func::FuncOp>())) {
    ProgramBuilder(function, options).build();
    function.erase();
  }
}

}  // namespace waferloom
