#include "tools/bench/user_program.h"

#include <llvm/Support/SourceMgr.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Parser/Parser.h>

#include "ir/context.h"
#include "ir/pe/convert.h"
#include "ir/program/liveness.h"
#include "ir/program/pe_verify.h"
#include "passes/compile.h"
#include "runtime/simulated_wafer.h"
#include "support/text.h"

namespace waferloom::bench {
namespace {

constexpr double kUserTolerance = 1e-4;

mlir::OwningOpRef<mlir::ModuleOp> parse(std::string_view text, const std::string& fileName,
                                        mlir::MLIRContext* context) {
  constexpr std::string_view kByteOrderMark = "\uFEFF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  if (text.find('\0') != std::string_view::npos)
    fail(Status::InvalidInput, "{} is not UTF-8 text; save it as that", fileName);
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBufferCopy(text, fileName), {});
  std::string complaints;
  llvm::raw_string_ostream stream(complaints);
  const mlir::SourceMgrDiagnosticHandler handler(sources, context, stream);
  auto module = mlir::parseSourceFile<mlir::ModuleOp>(sources, context);
  if (module) return module;
  constexpr std::string_view kSeverity = "error: ";
  if (const size_t severity = complaints.find(kSeverity); severity != std::string::npos)
    complaints.erase(severity, kSeverity.size());
  fail(Status::InvalidInput, "{}", trimmed(complaints));
}

void addBuffersNamed(Workload::Tensors& tensors, const pe::Program& program, mlir::StringAttr name, mlir::Type type,
                     const std::string& fileName) {
  if (!name) fail(Status::InvalidInput, "{}: each argument and result of the reference needs a graph.name", fileName);
  const auto tensor = mlir::dyn_cast<mlir::RankedTensorType>(type);
  if (!tensor || !tensor.getElementType().isF32())
    fail(Status::InvalidInput, "{}: in the reference, '{}' must be a tensor of f32", fileName, name.str());
  const BufferType wanted = {tensor.getShape().vec()};
  const size_t before = tensors.size();
  for (const auto& [id, buffer] : llvm::enumerate(program.local.buffers)) {
    if (buffer.name != name.getValue()) continue;
    const std::string& place = program.places[buffer.origin.index];
    if (buffer.type.shape != wanted.shape || buffer.type.element != wanted.element)
      fail(Status::InvalidInput, "{}: {} is {} in the reference; make them agree", place, describe(buffer),
           describeTensor(wanted));
    if (buffer.type.window || (buffer.type.layout && buffer.type.layout->partial()))
      fail(Status::InvalidInput, "{}: the reference names {}, so that cannot have a window or be partial", place,
           describe(buffer));
    tensors.emplace_back(buffer.name, id);
  }
  if (tensors.size() == before)
    fail(Status::InvalidInput, "{}: the reference names '{}', but no buffer has that name", fileName, name.str());
}

void requireInputsApart(const Workload& workload, const pe::Program& program) {
  const auto addressesOf = [](const Buffer& buffer) {
    return Interval{*buffer.address, *buffer.address + buffer.type.bytesPerPe()};
  };
  for (size_t i = 0; i < workload.inputs.size(); ++i)
    for (size_t earlier = 0; earlier < i; ++earlier) {
      const Buffer& one = program.local.buffers[workload.inputs[i].second];
      const Buffer& other = program.local.buffers[workload.inputs[earlier].second];
      if (one.type.layout && other.type.layout && one.type.layout->rectangle.overlaps(other.type.layout->rectangle) &&
          overlap(addressesOf(one), addressesOf(other)))
        fail(Status::InvalidInput, "{}: the inputs {} and {} overlap; the second ends at address {}",
             program.places[one.origin.index], describe(one), describe(other), addressesOf(other).end);
    }
}

Executable compileReference(mlir::func::FuncOp function, const std::string& fileName, const Wafer& wafer) {
  try {
    return compile(function->getParentOfType<mlir::ModuleOp>(), {wafer});
  } catch (const Error& error) {
    fail(error.status(), "{}: in the reference, {}", fileName, error.what());
  }
}

/// The reference runs beside external memory on the fast engine, where no wavelet is involved.
void addReference(Workload& workload, const pe::Program& program, mlir::func::FuncOp function,
                  const std::string& fileName, const Wafer& wafer) {
  if (function.isExternal() || function.getNumResults() == 0)
    fail(Status::InvalidInput, "{}: the reference needs a body and a result", fileName);
  for (const auto [index, type] : llvm::enumerate(function.getArgumentTypes()))
    addBuffersNamed(workload.inputs, program, function.getArgAttrOfType<mlir::StringAttr>(index, graph::kNameAttr),
                    type, fileName);
  for (const auto [index, type] : llvm::enumerate(function.getResultTypes()))
    addBuffersNamed(workload.outputs, program, function.getResultAttrOfType<mlir::StringAttr>(index, graph::kNameAttr),
                    type, fileName);
  requireInputsApart(workload, program);
  std::map<std::string, int64_t> outputSizes;
  for (const auto& [name, buffer] : workload.outputs)
    outputSizes[name] = elementCount(workload.grid.buffers[buffer].type.shape);

  workload.tolerance = kUserTolerance;
  workload.reference = [executable = compileReference(function, fileName, wafer), outputSizes](const Values& inputs) {
    SimulatedWafer host;
    host.load(executable);
    for (const auto& [name, values] : inputs) host.memory().store(name, values);
    host.run(executable.programs.front().name);
    Values outputs;
    for (const auto& [name, count] : outputSizes) outputs[name] = host.memory().floats(name, count);
    return outputs;
  };
}

}  // namespace

Workload readUserProgram(std::string_view text, const std::string& fileName, const Wafer& wafer) {
  const std::unique_ptr<mlir::MLIRContext> context = makeContext();
  mlir::OwningOpRef module = parse(text, fileName, context.get());
  const auto programs = llvm::to_vector(module->getOps<pe::ProgramOp>());
  const auto references = llvm::to_vector(module->getOps<mlir::func::FuncOp>());
  if (programs.size() != 1 || references.size() > 1 ||
      module->getBody()->getOperations().size() != 1 + references.size())
    fail(Status::InvalidInput,
         "{} must hold one pe.program, at most one func.func as its reference, and nothing else; it has {} and {}",
         fileName, programs.size(), references.size());
  pe::Program program = pe::exportProgram(programs.front());
  pe::verify(program, wafer);
  programs.front()->erase();

  Workload workload;
  workload.grid = program.local;
  workload.runsOnFastEngine = false;
  if (!references.empty()) addReference(workload, program, references.front(), fileName, wafer);
  workload.lower = [program = std::move(program)](const Program& /*grid*/) { return program; };
  return workload;
}

}  // namespace waferloom::bench
