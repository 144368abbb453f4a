#include <mlir/Parser/Parser.h>

#include "ir/context.h"
#include "ir/graph/location.h"
#include "ir/pe/convert.h"
#include "ir/pe/text.h"
#include "support/overloaded.h"

namespace waferloom::pe {
namespace {

class ProgramImporter {
 public:
  ProgramImporter(mlir::OpBuilder& builder, const Program& program)
      : builder_(builder.getUnknownLoc(), builder), context_(builder.getContext()), program_(program) {}

  ProgramOp run() {
    auto op = ProgramOp::create(builder_, program_.local.name, program_.size, program_.local.codeBytes);
    fill(op, [&] {
      for (const Buffer& buffer : program_.local.buffers) buffers_.push_back(declare(buffer)->getResult(0));
      for (size_t kernel = 0; kernel < program_.local.body.size(); ++kernel)
        fill(KernelOp::create(builder_, kernelName(kernel)), [&] { define(program_.local.body[kernel]); });
      for (const Route& route : program_.routes)
        RouteOp::create(builder_, route.color, PesAttr::get(context_, route.pes),
                        StepsAttr::get(context_, route.steps));
      for (const Code& code : program_.codes)
        fill(CodeOp::create(builder_, PesAttr::get(context_, code.pes)), [&] {
          for (const Task& task : code.tasks) fill(TaskOp::create(builder_, task.name), [&] { add(task.body, code); });
        });
    });
    return op;
  }

 private:
  void fill(mlir::Operation* op, llvm::function_ref<void()> addContents) {
    const mlir::OpBuilder::InsertionGuard guard(builder_);
    builder_.createBlock(&op->getRegion(0));
    addContents();
  }

  mlir::Location locationOf(const Origin& origin) {
    return origin.op.empty() ? builder_.getUnknownLoc() : graph::toLocation(context_, origin);
  }

  std::string kernelName(size_t kernel) const {
    const Computation& work = std::get<Kernel>(program_.local.body[kernel].action).computation;
    return std::string(waferloom::toString(work.kind)) + std::to_string(kernel);
  }

  mlir::Operation* declare(const Buffer& buffer) {
    const mlir::Location location = locationOf(buffer.origin);
    const auto handle = grid::HandleType::get(context_);
    const auto tensor = grid::TensorAttr::get(context_, buffer.type);
    const mlir::StringAttr name = buffer.name.empty() ? nullptr : builder_.getStringAttr(buffer.name);
    if (const std::optional<Part>& part = buffer.part)
      return grid::PartOp::create(builder_, location, handle, buffers_[part->whole], tensor, part->dim, part->first);
    if (buffer.storage == Storage::Iota) return grid::IotaOp::create(builder_, location, handle, tensor);
    if (buffer.storage == Storage::External) return grid::ExternalOp::create(builder_, location, handle, tensor, name);
    return grid::AllocOp::create(builder_, location, handle, tensor, name,
                                 builder_.getI64IntegerAttr(buffer.address.value()));
  }

  void define(const waferloom::Instruction& instruction) {
    const auto& kernel = std::get<Kernel>(instruction.action);
    const auto valuesOf = [&](const std::vector<BufferId>& ids) {
      return llvm::map_to_vector(ids, [&](BufferId id) { return buffers_[id]; });
    };
    mlir::Operation* op = grid::createKernel(builder_, locationOf(instruction.origin), kernel, valuesOf(kernel.inputs),
                                             valuesOf(kernel.outputs));
    if (kernel.computation.kind != KernelKind::Map) return;
    const auto function = mlir::parseSourceString(program_.local.routines[kernel.routine].source, context_);
    op->getRegion(0).takeBody(function.get()->getRegion(0));
    mlir::Operation* end = op->getRegion(0).front().getTerminator();
    mlir::OpBuilder atEnd(end);
    graph::YieldOp::create(atEnd, end->getLoc(), end->getOperands());
    end->erase();
  }

  void add(const Block& block, const Code& code) {
    for (const Instruction& instruction : block)
      std::visit(
          Overloaded{[&](const Vector& vector) { add(vector, code); },
                     [&](const Call& call) { CallOp::create(builder_, kernelName(call.kernel), call.slice); },
                     [&](const Wait& wait) { WaitOp::create(builder_, wait.microthread); },
                     [&](const Activate& activate) { ActivateOp::create(builder_, code.tasks[activate.task].name); },
                     [&](const Barrier& /*barrier*/) { BarrierOp::create(builder_); },
                     [&](const Repeat& repeat) {
                       fill(RepeatOp::create(builder_, repeat.count), [&] { add(repeat.body, code); });
                     }},
          instruction.action);
  }

  void add(Vector vector, const Code& code) {
    // All vector ops have the same operands and attributes.
    mlir::OperationState state(builder_.getLoc(), "pe." + std::string(toString(std::exchange(vector.opcode, {}))));
    for (Memory* memory : vector.memories())
      state.addOperands(buffers_[std::exchange(memory->buffer, state.operands.size())]);
    if (const std::optional<int> then = std::exchange(vector.then, std::nullopt))
      state.addAttribute("then", mlir::FlatSymbolRefAttr::get(context_, code.tasks[*then].name));
    if (vector.length == vector.impliedLength()) vector.length = 0;
    state.addAttribute("vector", VectorAttr::get(context_, vector));
    static_cast<mlir::OpBuilder&>(builder_).create(state);
  }

  mlir::ImplicitLocOpBuilder builder_;
  mlir::MLIRContext* context_;
  const Program& program_;
  std::vector<mlir::Value> buffers_;
};

}  // namespace

ProgramOp importProgram(mlir::OpBuilder& builder, const Program& program) {
  return ProgramImporter(builder, program).run();
}

std::string toText(const Program& program) {
  const std::unique_ptr<mlir::MLIRContext> context = makeContext();
  mlir::OpBuilder builder(context.get());
  mlir::OwningOpRef op = importProgram(builder, program);
  std::string text;
  llvm::raw_string_ostream stream(text);
  op->print(stream);
  return text + "\n";
}

}  // namespace waferloom::pe
