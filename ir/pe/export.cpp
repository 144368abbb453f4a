#include <fmt/format.h>

#include "ir/graph/location.h"
#include "ir/grid/export.h"
#include "ir/pe/convert.h"
#include "ir/program/verify.h"

namespace waferloom::pe {
namespace {

std::string placeOf(mlir::Operation* op) {
  if (const auto file = op->getLoc()->findInstanceOf<mlir::FileLineColLoc>())
    return fmt::format("{}:{}:{}", file.getFilename().str(), file.getLine(), file.getColumn());
  return fmt::format("'{}'{}", op->getName().getStringRef().str(), inModule(graph::originOf(op->getLoc())));
}

class ProgramExporter {
 public:
  Program run(ProgramOp op) && {
    program_.size = {op.getSize()[kX], op.getSize()[kY]};
    exportBuffersAndKernels(op);
    for (RouteOp route : op.getOps<RouteOp>())
      program_.routes.push_back({route.getPes().getValue(), static_cast<int>(route.getColor()),
                                 route.getSteps().getValue(), addPlace(route)});
    for (CodeOp code : op.getOps<CodeOp>()) {
      tasks_.clear();
      for (TaskOp task : code.getOps<TaskOp>()) tasks_.try_emplace(task.getSymName(), tasks_.size());
      program_.codes.push_back({.pes = code.getPes().getValue(), .place = addPlace(code)});
      for (TaskOp task : code.getOps<TaskOp>())
        program_.codes.back().tasks.push_back({task.getSymName().str(), exportBlock(*task.getBody())});
    }
    return std::move(program_);
  }

 private:
  int addPlace(mlir::Operation* op) {
    program_.places.push_back(placeOf(op));
    return static_cast<int>(program_.places.size() - 1);
  }

  void exportBuffersAndKernels(ProgramOp op) {
    std::vector<mlir::Operation*> ops;
    for (mlir::Operation& member : op.getOps()) {
      if (grid::declaresBuffer(&member)) {
        buffers_.try_emplace(member.getResult(0), buffers_.size());
        ops.push_back(&member);
      } else if (auto kernel = mlir::dyn_cast<KernelOp>(member)) {
        kernels_.try_emplace(kernel.getSymName(), kernels_.size());
        ops.push_back(&kernel.getBody()->front());
      }
    }
    program_.local = grid::exportOps(ops).program;
    program_.local.name = op.getSymName().str();
    program_.local.codeBytes = static_cast<int64_t>(op.getCodeBytes());
    for (mlir::Operation* member : ops) addPlace(member);
    program_.place = addPlace(op);
  }

  Block exportBlock(mlir::Block& body) {
    Block block;
    for (mlir::Operation& op : body) {
      const int place = addPlace(&op);
      block.push_back({exportAction(&op), place});
    }
    return block;
  }

  Action exportAction(mlir::Operation* op) {
    if (auto call = mlir::dyn_cast<CallOp>(op))
      return Call{kernels_.at(call.getKernel()), static_cast<int64_t>(call.getSlice())};
    if (auto wait = mlir::dyn_cast<WaitOp>(op)) return Wait{static_cast<int>(wait.getMicrothread())};
    if (auto activate = mlir::dyn_cast<ActivateOp>(op)) return Activate{tasks_.at(activate.getThen())};
    if (auto repeat = mlir::dyn_cast<RepeatOp>(op))
      return Repeat{static_cast<int64_t>(repeat.getCount()), exportBlock(*repeat.getBody())};
    if (mlir::isa<BarrierOp>(op)) return Barrier();
    return exportVector(op);
  }

  Vector exportVector(mlir::Operation* op) const {
    Vector vector = op->getAttrOfType<VectorAttr>("vector").getValue();
    vector.opcode = opcodeOf(op).value();
    if (const auto then = op->getAttrOfType<mlir::FlatSymbolRefAttr>("then")) vector.then = tasks_.at(then.getValue());
    for (Memory* memory : vector.memories()) {
      memory->buffer = buffers_.at(op->getOperand(memory->buffer));
      const Buffer& buffer = program_.local.buffers[memory->buffer];
      if (memory->runs.empty() && checkBuffer(buffer).empty())
        memory->runs = {{0, buffer.type.hostBytesPerPe() / byteSize(vector.scalar)}};
    }
    if (vector.length == 0) vector.length = vector.impliedLength();
    return vector;
  }

  Program program_;
  llvm::DenseMap<mlir::Value, BufferId> buffers_;
  llvm::StringMap<int> kernels_;
  llvm::StringMap<int> tasks_;
};

}  // namespace

Program exportProgram(ProgramOp op) { return ProgramExporter().run(op); }

}  // namespace waferloom::pe
