#include "ir/grid/export.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/IRMapping.h>

#include <bit>
#include <map>

#include "ir/graph/location.h"

namespace waferloom::grid {
namespace {

template <typename Attr>
auto optionalValue(mlir::Operation* op, llvm::StringRef name) {
  const auto attribute = op->getAttrOfType<Attr>(name);
  return attribute ? std::optional(attribute.getValue()) : std::nullopt;
}

std::vector<Shape> bufferShapes(mlir::Operation* op) {
  std::vector<Shape> shapes;
  for (const mlir::Value buffer : op->getOperands()) shapes.push_back(typeOf(buffer).shape);
  return shapes;
}

size_t inputCount(mlir::Operation* kernel) {
  return kernel->getAttrOfType<mlir::DenseI32ArrayAttr>("operandSegmentSizes")[0];
}

std::optional<Einsum> einsumOf(mlir::Operation* kernel) {
  return Einsum::parse(kernel->getAttrOfType<mlir::StringAttr>("einsum").getValue());
}

std::string printAsFunction(mlir::Block& body) {
  mlir::Operation* yield = body.getTerminator();
  mlir::OpBuilder builder(yield->getContext());
  const mlir::Location nowhere = builder.getUnknownLoc();
  mlir::OwningOpRef function = mlir::func::FuncOp::create(
      nowhere, "point", builder.getFunctionType(body.getArgumentTypes(), yield->getOperandTypes()));
  builder.setInsertionPointToStart(function->addEntryBlock());
  mlir::IRMapping copies;
  copies.map(body.getArguments(), function->getArguments());
  for (mlir::Operation& op : body.without_terminator()) builder.clone(op, copies);
  mlir::func::ReturnOp::create(builder, nowhere, llvm::map_to_vector(yield->getOperands(), [&](mlir::Value value) {
                                 return copies.lookupOrDefault(value);
                               }));
  std::string text;
  llvm::raw_string_ostream stream(text);
  function->print(stream, mlir::OpPrintingFlags().enableDebugInfo(false).assumeVerified().useLocalScope());
  return text;
}

/// Equal for bodies that compute the same. It takes far less time than printing them.
std::vector<const void*> fingerprintOf(mlir::Block& body) {
  llvm::SmallDenseMap<mlir::Value, size_t, 32> numbers;
  std::vector<const void*> fingerprint;
  const auto define = [&](mlir::Value value) {
    numbers.try_emplace(value, numbers.size());
    fingerprint.push_back(value.getType().getAsOpaquePointer());
  };
  llvm::for_each(body.getArguments(), define);
  for (mlir::Operation& op : body) {
    fingerprint.push_back(op.getName().getAsOpaquePointer());
    fingerprint.push_back(op.getAttrDictionary().getAsOpaquePointer());
    for (const mlir::Value operand : op.getOperands())
      fingerprint.push_back(std::bit_cast<const void*>(numbers.lookup(operand)));
    llvm::for_each(op.getResults(), define);
  }
  return fingerprint;
}

class Exporter {
 public:
  explicit Exporter(Routines routines) : routines_(routines) {}

  template <typename Ops>
  ExportedProgram run(const Ops& ops) && {
    exported_.program.body = exportSequence(ops);
    return std::move(exported_);
  }

 private:
  Sequence exportBlock(mlir::Block& block) { return exportSequence(llvm::make_pointer_range(block)); }

  template <typename Ops>
  Sequence exportSequence(const Ops& ops) {
    Sequence sequence;
    for (mlir::Operation& op : llvm::make_pointee_range(ops)) {
      Origin origin = graph::originOf(op.getLoc());
      origin.index = static_cast<int>(exported_.ops.size());
      exported_.ops.push_back(&op);
      if (declaresBuffer(&op)) {
        exportBuffer(&op, std::move(origin));
      } else if (auto marker = mlir::dyn_cast<PhaseOp>(op); !marker || !marker.getDraft()) {
        sequence.push_back({exportAction(&op), std::move(origin)});
      }
    }
    return sequence;
  }

  void exportBuffer(mlir::Operation* op, Origin origin) {
    Buffer buffer{.storage = mlir::isa<IotaOp>(op) ? Storage::Iota : Storage::External,
                  .type = typeOf(op->getResult(0)),
                  .name = optionalValue<mlir::StringAttr>(op, "name").value_or("").str(),
                  .origin = std::move(origin),
                  .isBatch = op->hasAttr(graph::kBatchAttr)};
    if (auto alloc = mlir::dyn_cast<AllocOp>(op)) {
      buffer.storage = Storage::Sram;
      buffer.address = alloc.getAddress();
    }
    if (auto part = mlir::dyn_cast<PartOp>(op)) {
      buffer.part = {idOf(part.getWhole()), static_cast<int>(part.getDim()), static_cast<int64_t>(part.getFirst()),
                     repeatDepth_};
      if (buffer.part->whole >= 0) buffer.storage = exported_.program.buffers[buffer.part->whole].storage;
    }
    exported_.program.buffers.push_back(std::move(buffer));
    ids_[op->getResult(0)] = static_cast<BufferId>(exported_.program.buffers.size() - 1);
  }

  /// A use that comes before its declaration gets an id that the verifier refuses.
  BufferId idOf(mlir::Value buffer) const { return ids_.lookup_or(buffer, -1); }

  decltype(Instruction::action) exportAction(mlir::Operation* op) {
    if (const std::optional<MovementKind> kind = movementKindOf(op))
      return Movement{
          .kind = *kind,
          .source = idOf(op->getOperand(0)),
          .destination = idOf(op->getOperand(1)),
          .slice = optionalValue<SliceAttr>(op, "slice"),
          .async = op->hasAttrOfType<mlir::UnitAttr>("async"),
          .add = op->hasAttrOfType<mlir::UnitAttr>("add"),
          .background = op->hasAttrOfType<mlir::UnitAttr>("background"),
          .density = optionalValue<mlir::FloatAttr>(op, "density").value_or(llvm::APFloat(1.0)).convertToDouble(),
          .columnsFirst = op->hasAttrOfType<mlir::UnitAttr>("columnsFirst")};
    if (auto wait = mlir::dyn_cast<WaitOp>(op)) return Wait{idOf(wait.getBuffer()), wait.getLeaving()};
    if (auto marker = mlir::dyn_cast<PhaseOp>(op)) return marker.phase();
    if (auto repeat = mlir::dyn_cast<RepeatOp>(op)) {
      ++repeatDepth_;
      Sequence body = exportBlock(*repeat.getBody());
      --repeatDepth_;
      return Repeat{static_cast<int64_t>(repeat.getCount()), std::move(body), repeat.getSamples()};
    }
    if (auto loop = mlir::dyn_cast<LoopOp>(op))
      return Loop{static_cast<int64_t>(loop.getCount()), exportBlock(*loop.getBody())};
    if (mlir::isa<ParallelOp>(op)) {
      Parallel parallel;
      for (mlir::Region& region : op->getRegions()) parallel.regions.push_back(exportBlock(region.front()));
      return parallel;
    }
    Kernel kernel = describeKernel(op);
    for (const auto [index, buffer] : llvm::enumerate(op->getOperands()))
      (index < inputCount(op) ? kernel.inputs : kernel.outputs).push_back(idOf(buffer));
    kernel.whyPlaced = optionalValue<mlir::StringAttr>(op, kWhyAttr).value_or("").str();
    if (auto map = mlir::dyn_cast<MapOp>(op)) kernel.routine = exportRoutine(map, kernel.computation);
    return kernel;
  }

  const std::string& sourceOf(mlir::Block& body) {
    const auto [entry, isNew] = sources_.try_emplace(fingerprintOf(body));
    if (isNew) entry->second = printAsFunction(body);
    return entry->second;
  }

  int exportRoutine(MapOp map, const Computation& work) {
    Routine routine{.source = routines_ == Routines::WithSource ? sourceOf(*map.getBody()) : "",
                    .combine = work.combine};
    const std::vector<Dims> subscripts = work.einsum.subscripts();
    const size_t inputs = work.einsum.inputs.size();
    for (const auto [index, buffer] : llvm::enumerate(map.getOperands())) {
      Routine::Role role = wholeOf(buffer).getDefiningOp<IotaOp>() ? Routine::Role::Iota : Routine::Role::Input;
      if (index >= inputs)
        role = work.einsum.combines(index - inputs) ? Routine::Role::CombinedOutput : Routine::Role::Output;
      routine.operands.push_back({role, typeOf(buffer).element, contains(subscripts[index], work.einsum.rank() - 1)});
    }
    std::vector<Routine>& routines = exported_.program.routines;
    const auto [entry, isNew] = routineIds_.try_emplace(routine, routines.size());
    if (isNew) routines.push_back(std::move(routine));
    return entry->second;
  }

  Routines routines_;
  ExportedProgram exported_;
  llvm::DenseMap<mlir::Value, BufferId> ids_;
  std::map<Routine, int> routineIds_;
  std::map<std::vector<const void*>, std::string> sources_;
  int repeatDepth_ = 0;
};

}  // namespace

mlir::LogicalResult verifyExportableOp(mlir::Operation* op) {
  if (!mlir::isa_and_present<GridDialect>(op->getDialect()) || mlir::isa<ProgramOp>(op))
    return op->emitOpError("cannot be in a grid program");
  for (const mlir::Value buffer : op->getOperands())
    if (!declaresBuffer(buffer.getDefiningOp())) return op->emitOpError("must use buffers that the program declares");
  if (!isKernel(op)) return mlir::success();
  const std::optional<Einsum> einsum = einsumOf(op);
  if (!einsum || einsum->inputs.size() != inputCount(op))
    return op->emitOpError("needs an einsum with one set of subscripts for each input and output");
  if (const std::string mismatch = einsum->mismatch(bufferShapes(op)); !mismatch.empty())
    return op->emitOpError(mismatch);
  auto map = mlir::dyn_cast<MapOp>(op);
  if (!map) return mlir::success();
  const auto scalarOf = [&](mlir::Value buffer) {
    return graph::toScalarType(op->getContext(), typeOf(buffer).element);
  };
  return graph::verifyScalarBody(op, llvm::map_to_vector(map.getInputs(), scalarOf),
                                 llvm::map_to_vector(map.getOutputs(), scalarOf));
}

mlir::LogicalResult verifyExportable(ProgramOp program) {
  const mlir::WalkResult result = program.getBody()->walk<mlir::WalkOrder::PreOrder>([](mlir::Operation* op) {
    if (failed(verifyExportableOp(op))) return mlir::WalkResult::interrupt();
    return isKernel(op) ? mlir::WalkResult::skip() : mlir::WalkResult::advance();
  });
  return mlir::failure(result.wasInterrupted());
}

ExportedProgram exportProgram(ProgramOp program, Routines routines) {
  ExportedProgram exported = Exporter(routines).run(llvm::make_pointer_range(*program.getBody()));
  exported.program.name = program.getSymName().str();
  exported.program.sramBytes = static_cast<int64_t>(program.getSramBytes());
  exported.program.codeBytes = static_cast<int64_t>(program.getCodeBytes());
  return exported;
}

ExportedProgram exportOps(llvm::ArrayRef<mlir::Operation*> ops) { return Exporter(Routines::WithSource).run(ops); }

Executable exportExecutable(mlir::ModuleOp module) {
  Executable executable;
  for (const ProgramOp program : module.getOps<ProgramOp>())
    executable.programs.push_back(exportProgram(program).program);
  return executable;
}

Kernel describeKernel(mlir::Operation* kernel) {
  return {.computation =
              graph::computationOf<MapOp, LookupOp>(kernel, einsumOf(kernel).value(), bufferShapes(kernel),
                                                    [](mlir::Value buffer) { return typeOf(buffer).half.has_value(); }),
          .placement = optionalValue<LayoutAttr>(kernel, "placement"),
          .slice = optionalValue<SliceAttr>(kernel, "slice")};
}

}  // namespace waferloom::grid
