#include "ir/pe/ops.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/DialectImplementation.h>

#include "ir/grid/export.h"

namespace waferloom::pe {

// MLIR finds these by argument-dependent lookup when it uniques attributes.
static llvm::hash_code hash_value(const Span& span) { return llvm::hash_combine(span.begin, span.end); }
static llvm::hash_code hash_value(const PeSet& pes) {
  return pes.empty() ? llvm::hash_code(0) : llvm::hash_combine(pes.front()[kX], pes.front()[kY]);
}
static llvm::hash_code hash_value(const std::vector<RouteStep>& steps) {
  llvm::hash_code hash = 0;
  for (const RouteStep& step : steps) hash = llvm::hash_combine(hash, step.to, step.wavelets);
  return hash;
}
static llvm::hash_code hash_value(const Vector& vector) { return vector.hash(); }

}  // namespace waferloom::pe

// TableGen gives every dialect's helpers the same names, and the grid's are in this translation unit.
#define generatedAttributeParser parsePeAttribute
#define generatedAttributePrinter printPeAttribute
#include "ir/pe/pe_dialect.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "ir/pe/pe_attributes.cpp.inc"
#define GET_OP_CLASSES
#include "ir/pe/pe_ops.cpp.inc"

namespace waferloom::pe {
namespace {

bool belongsIn(mlir::Operation* op, mlir::Operation* parent) {
  if (mlir::isa<ProgramOp>(parent)) return grid::declaresBuffer(op) || mlir::isa<KernelOp, RouteOp, CodeOp>(op);
  if (mlir::isa<KernelOp>(parent)) return grid::isKernel(op);
  if (mlir::isa<CodeOp>(parent)) return mlir::isa<TaskOp>(op);
  return opcodeOf(op) || mlir::isa<CallOp, WaitOp, ActivateOp, BarrierOp, RepeatOp>(op);
}

mlir::LogicalResult verifyVectorBuffers(mlir::Operation* op) {
  if (!llvm::all_of(op->getOperands(), [](mlir::Value value) { return grid::declaresBuffer(value.getDefiningOp()); }))
    return op->emitOpError("must use buffers that the program declares");
  Vector vector = op->getAttrOfType<VectorAttr>("vector").getValue();
  for (const Memory* memory : vector.memories())
    if (memory->buffer < 0 || std::cmp_greater_equal(memory->buffer, op->getNumOperands()))
      return op->emitOpError("names a buffer that it does not have");
  return mlir::success();
}

mlir::LogicalResult verifyMember(mlir::Operation* op, mlir::SymbolTableCollection& symbols) {
  mlir::Operation* parent = op->getParentOp();
  if (!belongsIn(op, parent)) return op->emitOpError("cannot stand directly in a ") << parent->getName();
  if (auto kernel = mlir::dyn_cast<KernelOp>(op); kernel && !llvm::hasSingleElement(*kernel.getBody()))
    return op->emitOpError("must hold exactly one grid.map, grid.product or grid.lookup");
  if (auto call = mlir::dyn_cast<CallOp>(op))
    if (!symbols.lookupSymbolIn<KernelOp>(op->getParentOfType<ProgramOp>(), call.getKernelAttr()))
      return op->emitOpError("calls ") << call.getKernelAttr() << ", but the program has no such pe.kernel";
  const bool activates = opcodeOf(op) || mlir::isa<ActivateOp>(op);
  if (const auto then = op->getAttrOfType<mlir::FlatSymbolRefAttr>("then"); activates && then)
    if (!symbols.lookupSymbolIn(op->getParentOfType<CodeOp>(), then))
      return op->emitOpError("activates ") << then << ", but its code has no such pe.task";
  if (grid::isKernel(op)) return grid::verifyExportableOp(op);
  return opcodeOf(op) ? verifyVectorBuffers(op) : mlir::success();
}

}  // namespace

void PeDialect::initialize() {
  addAttributes<PesAttr, StepsAttr, VectorAttr>();
  addOperations<
#define GET_OP_LIST
#include "ir/pe/pe_ops.cpp.inc"
      >();
}

std::optional<Opcode> opcodeOf(mlir::Operation* op) {
  if (!mlir::isa_and_present<PeDialect>(op->getDialect())) return std::nullopt;
  for (const Opcode opcode : {Opcode::Copy, Opcode::Add, Opcode::Multiply, Opcode::Max, Opcode::MultiplyAdd})
    if (op->getName().stripDialect() == llvm::StringRef(toString(opcode))) return opcode;
  return std::nullopt;
}

mlir::LogicalResult ProgramOp::verifyRegions() {
  mlir::SymbolTableCollection symbols;
  const mlir::WalkResult result = getBody()->walk<mlir::WalkOrder::PreOrder>([&](mlir::Operation* op) {
    if (failed(verifyMember(op, symbols))) return mlir::WalkResult::interrupt();
    return grid::isKernel(op) ? mlir::WalkResult::skip() : mlir::WalkResult::advance();
  });
  return mlir::failure(result.wasInterrupted());
}

}  // namespace waferloom::pe
