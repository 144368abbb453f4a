#include "frontend/recorder.h"

#include <fmt/ranges.h>

#include <atomic>

#include "frontend/device.h"
#include "ir/graph/ops.h"
#include "support/error.h"

namespace waferloom::csx {
namespace {

std::atomic<Recorder*> activeRecorder = nullptr;
std::atomic<int64_t> recordingCount = 0;

void requireUsableSize(const at::Tensor& tensor) {
  // Far more than can be placed: the attention scores of a whole batch of long sequences may be traced and verified.
  constexpr int64_t kMostTracedElements = int64_t{1} << 53;
  if (tensor.numel() == 0 || tensor.numel() > kMostTracedElements)
    fail(Status::Unsupported, "a traced tensor has between 1 and 2^53 elements, which {} does not",
         tensor.sizes().vec());
}

}  // namespace

Recorder::Recorder(mlir::MLIRContext& context, const std::string& name, const FloatFormat& half, HostInputs& hostInputs)
    : name_(name),
      number_(++recordingCount),
      half_(half),
      hostInputs_(hostInputs),
      function_(
          mlir::func::FuncOp::create(mlir::UnknownLoc::get(&context), name, mlir::FunctionType::get(&context, {}, {}))),
      builder_(mlir::UnknownLoc::get(&context), &context) {
  builder_.setInsertionPointToStart(function_->addEntryBlock());
  if (Recorder* none = nullptr; !activeRecorder.compare_exchange_strong(none, this))
    fail(Status::InvalidInput, "cannot record '{}' while '{}' is being recorded", name, none->name_);
}

Recorder::~Recorder() { activeRecorder = nullptr; }

Recorder* Recorder::active() { return activeRecorder; }

mlir::DictionaryAttr Recorder::boundaryAttrs(const std::string& name, llvm::StringRef flag, bool hasFlag) {
  mlir::NamedAttrList attributes;
  attributes.set(graph::kNameAttr, builder_.getStringAttr(name));
  if (hasFlag) attributes.set(flag, builder_.getUnitAttr());
  return attributes.getDictionary(builder_.getContext());
}

graph::Expr Recorder::addArgument(const std::string& name, const Shape& shape, ElementType element, bool isBatch) {
  argumentAttrs_.push_back(boundaryAttrs(name, graph::kBatchAttr, isBatch));
  const auto type = mlir::RankedTensorType::get(shape, graph::toScalarType(builder_.getContext(), element));
  return {builder_, function_->front().addArgument(type, builder_.getUnknownLoc())};
}

graph::Expr Recorder::batchArgument(const std::string& name, const at::Tensor& like) {
  return addArgument(name, like.sizes().vec(), toElementType(like.scalar_type()), /*isBatch=*/true);
}

graph::Expr Recorder::constantArgument(const at::Tensor& hostTensor) {
  const std::string name = fmt::format("{}.constant.{}", name_, hostInputs_.constants.size());
  // A copy, since the caller may change the tensor afterwards.
  hostInputs_.constants[name] =
      hostTensor.detach().to(storedType(hostTensor.scalar_type())).clone(at::MemoryFormat::Contiguous);
  return addArgument(name, hostTensor.sizes().vec(), toElementType(hostTensor.scalar_type()));
}

graph::Expr Recorder::freshRandomKey() {
  std::vector<std::string>& keys = hostInputs_.randomKeys[name_];
  keys.push_back(fmt::format("{}.random_key.{}", name_, keys.size()));
  return addArgument(keys.back(), {}, ElementType::Int64);
}

void Recorder::addResult(const std::string& name, const graph::Expr& value, bool add) {
  resultAttrs_.push_back(boundaryAttrs(name, graph::kAddAttr, add));
  results_.push_back(value.value());
}

void Recorder::load(Cell& cell, const at::Tensor& tensor) {
  const ElementType element = toElementType(tensor.scalar_type());
  if (!cell.stateName.empty()) {
    cell.value = addArgument(cell.stateName, cell.stateGeometry.sizes, element).value();
    cell.geometry = cell.stateGeometry;
  } else if (cell.hostData.defined()) {
    cell.value = constantArgument(cell.hostData).value();
  } else {
    fail(Status::Unsupported, "it reads a csx tensor {} that {}", tensor.sizes().vec(),
         cell.recording == 0 ? "was never given a value" : "comes from another step, but is no parameter or buffer");
  }
  cell.type = tensor.scalar_type();
  cell.recording = number_;
}

graph::Expr Recorder::read(const at::Tensor& tensor) {
  requireUsableSize(tensor);
  if (!tensor.is_privateuseone()) {
    if (tensor.dim() > 0) return constantArgument(tensor);
    if (tensor.is_floating_point()) return graph::constant(builder_, tensor.item<double>());
    return graph::integer(builder_, tensor.item<int64_t>(), toElementType(tensor.scalar_type()));
  }
  Cell& cell = *cellOf(tensor);
  if (cell.recording != number_) load(cell, tensor);
  const graph::Expr value(builder_, cell.value);
  if (cell.type != tensor.scalar_type())
    fail(Status::Unsupported, "it views a tensor's bytes as another type, which has no lowering");
  return viewAs(value, cell.geometry, Geometry::of(tensor));
}

void Recorder::write(const at::Tensor& tensor, const graph::Expr& value) {
  requireUsableSize(tensor);
  if (!fillsItsStorage(tensor))
    fail(Status::Unsupported, "it writes to a slice {} of a tensor, which has no lowering", tensor.sizes().vec());
  const CellPtr& cell = cellOf(tensor);
  graph::Expr converted = value.to(toElementType(tensor.scalar_type()));
  if (tensor.scalar_type() == at::kBFloat16) converted = roundTo(kBfloat16, converted);
  if (tensor.scalar_type() == at::kHalf) converted = roundTo(half_, converted);
  cell->value = converted.expand(tensor.sizes().vec()).value();
  cell->type = tensor.scalar_type();
  cell->geometry = Geometry::of(tensor);
  cell->recording = number_;
  cell->hostData.reset();
  if (!cell->stateName.empty()) changedState_[cell->stateName] = cell;
}

void Recorder::declareState(const std::string& name, const at::Tensor& tensor, const std::string& module) {
  if (!tensor.is_privateuseone() || !tensor.is_contiguous())
    fail(Status::InvalidInput, "'{}' must be a contiguous tensor on the csx device", name);
  Cell& cell = *cellOf(tensor);
  if (!cell.stateName.empty()) fail(Status::InvalidInput, "'{}' shares its storage with '{}'", name, cell.stateName);
  const graph::Expr value = read(tensor);
  cell.stateName = name;
  cell.stateGeometry = Geometry::of(tensor);
  cell.module = module;
  write(tensor, value);
}

mlir::func::FuncOp Recorder::finish() {
  for (const auto& [name, cell] : changedState_)
    addResult(name, viewAs({builder_, cell->value}, cell->geometry, cell->stateGeometry), /*add=*/false);
  mlir::Operation* results = mlir::func::ReturnOp::create(builder_, builder_.getUnknownLoc(), results_);
  function_->setType(builder_.getFunctionType(function_->front().getArgumentTypes(), results->getOperandTypes()));
  function_->setAllArgAttrs(argumentAttrs_);
  function_->setAllResultAttrs(resultAttrs_);
  return function_.release();
}

}  // namespace waferloom::csx
