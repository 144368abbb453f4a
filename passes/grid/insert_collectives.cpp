// Turns each entry point into a grid program, in which every movement of data is an op.
//
// A kernel on the wafer gets its weights and batch by a stream, and other inputs by a gather or reshard unless its PEs
// hold them already. Partial results are reduced, and results of the entry point are spilled as soon as they exist.
//
// Needs:  the placements from wl-choose-layouts.
// Leaves: grid programs whose movements are whole and synchronous, and whose buffers have no addresses.
#include <mlir/Dialect/Arith/IR/Arith.h>

#include "ir/grid/ops.h"
#include "passes/graph/maps.h"
#include "passes/grid/conversions.h"
#include "passes/passes.h"

namespace waferloom {
namespace {

BufferType bufferTypeOf(mlir::Value tensor, const std::optional<Layout>& layout = std::nullopt) {
  return {graph::shapeOf(tensor), graph::elementTypeOf(tensor), layout};
}

std::optional<Layout> placementOf(mlir::Operation* op) {
  const auto placement = op->getAttrOfType<grid::LayoutAttr>(grid::kPlacementAttr);
  return placement ? std::optional(placement.getValue()) : std::nullopt;
}

/// Absent if the reader is not a kernel on the wafer.
std::optional<Layout> neededBy(mlir::OpOperand& use) {
  const std::optional<Layout> placement = placementOf(use.getOwner());
  if (!placement) return std::nullopt;
  const Computation work = mlir::cast<graph::StructuredOp>(use.getOwner()).computation();
  return operandLayout(*placement, work.extents, work.einsum.inputs[use.getOperandNumber()]);
}

class ProgramBuilder {
 public:
  ProgramBuilder(mlir::func::FuncOp function, const CompileOptions& options)
      : function_(function), options_(options), builder_(function.getLoc(), function) {}

  void build() {
    auto program = grid::ProgramOp::create(builder_, function_.getName(), options_.wafer.usableSramBytes());
    builder_.createBlock(&program.getRegion());
    declareExternals();
    for (mlir::Operation& op : function_.front().without_terminator()) {
      builder_.setLoc(op.getLoc());
      if (mlir::isa<graph::IotaOp>(op)) {
        buffers_[op.getResult(0)] = declare<grid::IotaOp>(bufferTypeOf(op.getResult(0)));
      } else if (auto kernel = mlir::dyn_cast<graph::StructuredOp>(op)) {
        lower(kernel);
      } else {
        refuse(&op, "is not a kernel; run the graph passes first");
      }
    }
    for (const auto& [buffer, target] : lateStores_) store(buffer, target);
  }

 private:
  /// A tensor in external memory to which a result of the entry point goes.
  struct Target {
    mlir::Value buffer;
    bool add = false;
    /// The argument that holds its old value, if the entry point reads that.
    mlir::Value argument;
  };
  struct Copy {
    mlir::Value buffer;
    int64_t lastReader = 0;
  };

  template <typename Op, typename... Attrs>
  mlir::Value declare(const BufferType& type, Attrs... attrs) {
    mlir::MLIRContext* context = builder_.getContext();
    return Op::create(builder_, grid::HandleType::get(context), grid::TensorAttr::get(context, type), attrs...);
  }

  mlir::Value allocate(const BufferType& type, mlir::StringAttr name = {}) {
    return type.layout ? declare<grid::AllocOp>(type, name, mlir::IntegerAttr())
                       : declare<grid::ExternalOp>(type, name);
  }

  void declareExternals() {
    const auto requireName = [&](mlir::StringAttr name) {
      if (!name) refuse(function_, "needs a graph.name on every argument and result");
      return name;
    };
    llvm::DenseMap<mlir::StringAttr, mlir::Value> arguments;
    for (const mlir::BlockArgument argument : function_.getArguments()) {
      const auto name = function_.getArgAttrOfType<mlir::StringAttr>(argument.getArgNumber(), graph::kNameAttr);
      buffers_[argument] = allocate(bufferTypeOf(argument), requireName(name));
      arguments[name] = argument;
    }
    for (mlir::OpOperand& result : function_.front().getTerminator()->getOpOperands()) {
      const auto name = function_.getResultAttrOfType<mlir::StringAttr>(result.getOperandNumber(), graph::kNameAttr);
      const mlir::Value argument = arguments.lookup(name);
      const bool sameShape = argument && argument.getType() == result.get().getType();
      targets_[result.get()].push_back(
          {sameShape ? buffers_[argument] : allocate(bufferTypeOf(result.get()), requireName(name)),
           function_.getResultAttr(result.getOperandNumber(), graph::kAddAttr) != nullptr, argument});
    }
  }

  void lower(graph::StructuredOp op) {
    const Computation work = op.computation();
    const std::optional<Layout> placement = placementOf(op);
    const auto inputs = llvm::map_to_vector(op->getOpOperands(), [&](mlir::OpOperand& use) { return fetch(use); });
    const auto outputs = llvm::map_to_vector(op->getResults(), [&](mlir::OpResult result) {
      if (!placement) return externalOutput(result, work);
      const Dims& subscripts = work.einsum.outputs[result.getResultNumber()];
      return allocate(bufferTypeOf(result, resultLayout(*placement, work.extents, subscripts, work.combine)));
    });
    mlir::Operation* kernel =
        grid::createKernel(builder_, op.getLoc(), {.computation = work, .placement = placement}, inputs, outputs);
    if (work.kind == KernelKind::Map) kernel->getRegion(0).takeBody(op->getRegion(0));
    ++kernelCount_;
    for (const auto [result, buffer] : llvm::zip(op->getResults(), outputs)) settle(result, buffer);
  }

  /// A buffer from which the reader's PEs can take this input.
  mlir::Value fetch(mlir::OpOperand& use) {
    const mlir::Value source = buffers_[use.get()];
    const BufferType held = grid::typeOf(source);
    const BufferType needed = bufferTypeOf(use.get(), neededBy(use));
    if (!needed.layout || source.getDefiningOp<grid::IotaOp>()) return source;
    if (!held.layout) {
      const mlir::Value streamed = allocate(needed, source.getDefiningOp<grid::ExternalOp>().getNameAttr());
      grid::createMovement(builder_, builder_.getLoc(), MovementKind::Stream, source, streamed);
      return streamed;
    }
    if (held.layout->covers(*needed.layout, held.shape)) return source;

    Copy& copy = copies_[use.get()];
    if (!copy.buffer || grid::typeOf(copy.buffer) != needed ||
        !worthKeeping(needed, kernelCount_ - copy.lastReader, options_)) {
      copy.buffer = allocate(needed);
      copy.buffer.setLoc(source.getLoc());
      grid::createMovement(builder_, builder_.getLoc(), conversionKind(held.shape, *held.layout, *needed.layout),
                           source, copy.buffer);
    }
    copy.lastReader = kernelCount_;
    return copy.buffer;
  }

  /// Whether the op that gives `written`, or a later one, still needs the old value of `target`. Reading each element
  /// just before writing it, as an optimizer does, is no obstacle.
  static bool isStillRead(const Target& target, mlir::OpResult written, const std::optional<Einsum>& inPlace) {
    if (!target.argument) return false;
    return llvm::any_of(target.argument.getUses(), [&](mlir::OpOperand& use) {
      if (use.getOwner() != written.getOwner()) return written.getOwner()->isBeforeInBlock(use.getOwner());
      return !inPlace || inPlace->inputs[use.getOperandNumber()] != inPlace->outputs[written.getResultNumber()];
    });
  }

  /// Off the wafer a result goes straight to its target where that is safe, and else to a temporary.
  mlir::Value externalOutput(mlir::OpResult result, const Computation& work) {
    const bool isPointwise = work.isPointwise(result.getResultNumber());
    for (const Target& target : targets_[result])
      if (!target.add && !isStillRead(target, result, isPointwise ? std::optional(work.einsum) : std::nullopt))
        return target.buffer;
    return allocate(bufferTypeOf(result));
  }

  /// Stores a new result where it is wanted, and completes it for the kernels that read it.
  void settle(mlir::OpResult result, mlir::Value buffer) {
    for (const Target& target : targets_[result]) {
      if (target.buffer == buffer) continue;
      if (isStillRead(target, result, std::nullopt)) {
        lateStores_.emplace_back(buffer, target);
      } else {
        store(buffer, target);
      }
    }
    buffers_[result] = buffer;

    mlir::OpOperand* firstUse = nullptr;
    for (mlir::OpOperand& use : result.getUses())
      if (firstUse == nullptr || use.getOwner()->isBeforeInBlock(firstUse->getOwner())) firstUse = &use;
    const std::optional<Layout> wanted = firstUse != nullptr ? neededBy(*firstUse) : std::nullopt;
    const BufferType produced = grid::typeOf(buffer);
    if (!wanted || !produced.layout || !produced.layout->partial()) return;
    buffers_[result] = allocate(bufferTypeOf(result, restingLayout(produced, wanted)));
    grid::createMovement(builder_, builder_.getLoc(), MovementKind::Reduce, buffer, buffers_[result]);
  }

  void store(mlir::Value buffer, const Target& target) {
    const BufferType type = grid::typeOf(buffer);
    if (type.layout) {
      grid::createMovement(builder_, buffer.getLoc(), MovementKind::Spill, buffer, target.buffer, {.add = target.add});
      return;
    }
    llvm::SmallVector<mlir::Value> inputs = {buffer};
    if (target.add) inputs.push_back(target.buffer);
    const Dims dims = allDims(type.shape.size());
    const Einsum einsum = {std::vector(inputs.size(), dims), {dims}};
    auto copy = grid::MapOp::create(builder_, einsum.toString(), inputs, target.buffer, nullptr, nullptr, false);
    const std::vector scalars(inputs.size(), graph::toScalarType(builder_.getContext(), type.element));
    graph::buildScalarBody(copy.getRegion(), scalars, [&](mlir::OpBuilder& body, mlir::ValueRange values) {
      return llvm::SmallVector<mlir::Value>{
          target.add ? mlir::arith::AddFOp::create(body, copy.getLoc(), values[0], values[1]).getResult() : values[0]};
    });
  }

  mlir::func::FuncOp function_;
  const CompileOptions& options_;
  graph::Builder builder_;
  int64_t kernelCount_ = 0;
  /// Where each tensor rests.
  llvm::DenseMap<mlir::Value, mlir::Value> buffers_;
  /// The latest converted copy of each tensor.
  llvm::DenseMap<mlir::Value, Copy> copies_;
  llvm::DenseMap<mlir::Value, std::vector<Target>> targets_;
  std::vector<std::pair<mlir::Value, Target>> lateStores_;
};

}  // namespace

void insertCollectives(mlir::ModuleOp module, const CompileOptions& options) {
  for (mlir::func::FuncOp function : llvm::make_early_inc_range(module.getOps<mlir::func::FuncOp>())) {
    ProgramBuilder(function, options).build();
    function.erase();
  }
}

}  // namespace waferloom
