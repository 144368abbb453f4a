#include "ir/grid/ops.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/DialectImplementation.h>

#include "ir/grid/export.h"
#include "ir/program/verify.h"

namespace waferloom {

// MLIR finds these by argument-dependent lookup when it uniques attributes.
static llvm::hash_code hash_value(const Layout& layout) {
  const auto& [x, y] = layout.axes;
  return llvm::hash_combine(layout.rectangle.peCount(), llvm::ArrayRef(x.dims), llvm::ArrayRef(y.dims));
}
static llvm::hash_code hash_value(const BufferType& type) {
  return llvm::hash_combine(llvm::ArrayRef(type.shape), type.layout.value_or(Layout()));
}
static llvm::hash_code hash_value(const Slice& slice) { return llvm::hash_combine(slice.dim, slice.size, slice.ahead); }

}  // namespace waferloom

#include "ir/grid/grid_dialect.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "ir/grid/grid_attributes.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "ir/grid/grid_types.cpp.inc"
#define GET_OP_CLASSES
#include "ir/grid/grid_ops.cpp.inc"

namespace waferloom::grid {
namespace {

constexpr std::array kMovementKinds = {MovementKind::Stream, MovementKind::Spill,  MovementKind::Broadcast,
                                       MovementKind::Gather, MovementKind::Reduce, MovementKind::Reshard};

}  // namespace

void GridDialect::initialize() {
  addAttributes<LayoutAttr, TensorAttr, SliceAttr>();
  addTypes<HandleType>();
  addOperations<
#define GET_OP_LIST
#include "ir/grid/grid_ops.cpp.inc"
      >();
}

std::optional<Phase> phaseOf(mlir::Operation* kernel) {
  const auto values = mlir::dyn_cast_if_present<mlir::DenseI64ArrayAttr>(kernel->getDiscardableAttr(kPhaseAttr));
  return values && values.size() == 2 ? std::optional(Phase{values[0], values[1]}) : std::nullopt;
}

BufferType typeOf(mlir::Value buffer) { return buffer.getDefiningOp()->getAttrOfType<TensorAttr>("tensor").getValue(); }

mlir::Value wholeOf(mlir::Value buffer) {
  auto part = buffer.getDefiningOp<PartOp>();
  return part ? wholeOf(part.getWhole()) : buffer;
}

std::optional<MovementKind> movementKindOf(mlir::Operation* op) {
  if (!mlir::isa_and_present<GridDialect>(op->getDialect())) return std::nullopt;
  for (const MovementKind kind : kMovementKinds)
    if (op->getName().stripDialect() == llvm::StringRef(toString(kind))) return kind;
  return std::nullopt;
}

bool isKernel(mlir::Operation* op) { return mlir::isa<MapOp, ProductOp, LookupOp>(op); }

bool declaresBuffer(mlir::Operation* op) { return mlir::isa_and_present<AllocOp, ExternalOp, IotaOp, PartOp>(op); }

mlir::Operation* createKernel(mlir::OpBuilder& builder, mlir::Location location, const Kernel& kernel,
                              mlir::ValueRange inputs, mlir::ValueRange outputs) {
  const Computation& work = kernel.computation;
  const std::string einsum = work.einsum.toString();
  const LayoutAttr placement = kernel.placement ? LayoutAttr::get(builder.getContext(), *kernel.placement) : nullptr;
  const SliceAttr slice = kernel.slice ? SliceAttr::get(builder.getContext(), *kernel.slice) : nullptr;
  if (work.kind == KernelKind::Map)
    return MapOp::create(builder, location, einsum, inputs, outputs, placement, slice, work.combine == Combine::Max);
  if (work.kind == KernelKind::Lookup)
    return LookupOp::create(builder, location, einsum, inputs, outputs, placement, slice, work.indexedDim);
  auto product = ProductOp::create(builder, location, einsum, inputs, outputs, placement, slice);
  if (work.density != 1) product->setAttr(graph::kNonzeroAttr, builder.getF64FloatAttr(work.density));
  return product;
}

mlir::Operation* createMovement(mlir::OpBuilder& builder, mlir::Location location, MovementKind kind,
                                mlir::Value source, mlir::Value destination, const MovementOptions& options) {
  // All movement ops have the same operands and attributes.
  mlir::OperationState state(location, "grid." + std::string(toString(kind)));
  state.addOperands({source, destination});
  if (options.async) state.addAttribute("async", builder.getUnitAttr());
  if (options.add) state.addAttribute("add", builder.getUnitAttr());
  if (options.background) state.addAttribute("background", builder.getUnitAttr());
  if (options.density != 1) state.addAttribute("density", builder.getF64FloatAttr(options.density));
  return builder.create(state);
}

mlir::LogicalResult ProgramOp::verifyRegions() {
  if (failed(verifyExportable(*this))) return mlir::failure();
  const ExportedProgram exported = exportProgram(*this, Routines::SignaturesOnly);
  const std::optional<Fault> fault = waferloom::verify(exported.program);
  if (!fault) return mlir::success();
  // Not emitOpError, which would print the op and so verify the program again.
  mlir::Operation* culprit = exported.opAt(fault->origin);
  mlir::InFlightDiagnostic error = mlir::emitError(culprit->getLoc()) << "'" << culprit->getName() << "' op ";
  error << fault->message;
  if (fault->other) error.attachNote(exported.opAt(*fault->other)->getLoc()) << "that one is declared here";
  return error;
}

}  // namespace waferloom::grid
