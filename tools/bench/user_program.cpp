#include "tools/bench/user_program.h"

#include <llvm/Support/SourceMgr.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Parser/Parser.h>

#include "ir/context.h"
#include "ir/pe/convert.h"
#include "ir/program/pe_verify.h"
#include "passes/pipeline.h"
#include "runtime/simulated_wafer.h"
#include "support/text.h"

namespace waferloom::bench {
namespace {

constexpr double kUserTolerance = 1e-4;

mlir::OwningOpRef<mlir::ModuleOp> parse(std::string_view text, const std::string& fileName,
                                        mlir::MLIRContext* context) {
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

bool holdsWholeFloats(const Buffer& buffer) {
  const BufferType& type = buffer.type;
  return type.element == ElementType::Float32 && !type.window && !(type.layout && type.layout->partial());
}

void addBuffersNamed(Workload::Tensors& tensors, const Program& program, mlir::StringAttr name, mlir::Type type,
                     const std::string& fileName) {
  if (!name) fail(Status::InvalidInput, "{}: each argument and result of the reference needs a graph.name", fileName);
  const auto tensor = mlir::dyn_cast<mlir::RankedTensorType>(type);
  const size_t before = tensors.size();
  for (BufferId id = 0; id < std::ssize(program.buffers); ++id) {
    const Buffer& buffer = program.buffers[id];
    if (buffer.name != name.getValue()) continue;
    if (!tensor || !tensor.getElementType().isF32() || tensor.getShape().vec() != buffer.type.shape ||
        !holdsWholeFloats(buffer))
      fail(Status::InvalidInput,
           "{}: {} must have the shape that the reference gives it, in f32, with no window or partial sum", fileName,
           describe(buffer));
    tensors.emplace_back(buffer.name, id);
  }
  if (tensors.size() == before)
    fail(Status::InvalidInput, "{}: the reference names '{}', but no buffer has that name", fileName, name.str());
}

/// The reference runs beside external memory on the fast engine, where no wavelet is involved.
void addReference(Workload& workload, mlir::func::FuncOp function, const std::string& fileName, const Wafer& wafer) {
  if (function.isExternal() || function.getNumResults() == 0)
    fail(Status::InvalidInput, "{}: the reference needs a body and a result", fileName);
  for (const auto [index, type] : llvm::enumerate(function.getArgumentTypes()))
    addBuffersNamed(workload.inputs, workload.grid,
                    function.getArgAttrOfType<mlir::StringAttr>(index, graph::kNameAttr), type, fileName);
  for (const auto [index, type] : llvm::enumerate(function.getResultTypes()))
    addBuffersNamed(workload.outputs, workload.grid,
                    function.getResultAttrOfType<mlir::StringAttr>(index, graph::kNameAttr), type, fileName);
  std::map<std::string, int64_t> outputSizes;
  for (const auto& [name, buffer] : workload.outputs)
    outputSizes[name] = elementCount(workload.grid.buffers[buffer].type.shape);

  workload.tolerance = kUserTolerance;
  workload.reference = [executable = compile(function->getParentOfType<mlir::ModuleOp>(), {wafer}),
                        outputSizes](const Values& inputs) {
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
  workload.lower = [program = std::move(program)](const Program& /*grid*/) { return program; };
  if (!references.empty()) addReference(workload, references.front(), fileName, wafer);
  return workload;
}

}  // namespace waferloom::bench
