#include "frontend/recorder.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/scalar_tensor.h>
#include <fmt/ranges.h>
#include <torch/csrc/autograd/function.h>

#include <atomic>

#include "frontend/device.h"
#include "frontend/pending.h"
#include "ir/graph/location.h"
#include "ir/graph/ops.h"
#include "support/error.h"

namespace waferloom::csx {
namespace {

std::atomic<Recorder*> stepRecorder = nullptr;

void requireUsableSize(const at::Tensor& tensor) {
  // Far more than can be placed: the attention scores of a whole batch of long sequences may be traced and verified.
  constexpr int64_t kMostTracedElements = int64_t{1} << 53;
  if (tensor.numel() > kMostTracedElements)
    fail(Status::Unsupported, "a traced tensor has at most 2^53 elements, and this one is {}", tensor.sizes().vec());
}

uint64_t drawFromHostGenerator() {
  at::Generator generator = at::detail::getDefaultCPUGenerator();
  const std::scoped_lock lock(generator.mutex());
  return generator.get<at::CPUGeneratorImpl>()->random64();
}

}  // namespace

std::recursive_mutex& deviceMutex() {
  static std::recursive_mutex mutex;
  return mutex;
}

Recorder::InStep::InStep(Recorder* recorder) : outer_(stepRecorder) {
  if (recorder != nullptr && outer_ != nullptr)
    fail(Status::InvalidInput, "cannot record '{}' while '{}' is being recorded", recorder->name_, outer_->name_);
  stepRecorder = recorder;
}

Recorder::InStep::~InStep() { stepRecorder = outer_; }

Recorder* Recorder::ofStep() { return stepRecorder; }

Recorder::Recorder(mlir::MLIRContext& context, const std::string& name, Purpose purpose, const FloatFormat& half)
    : name_(name),
      purpose_(purpose),
      half_(half),
      function_(
          mlir::func::FuncOp::create(mlir::UnknownLoc::get(&context), name, mlir::FunctionType::get(&context, {}, {}))),
      builder_(mlir::UnknownLoc::get(&context), &context) {
  builder_.setInsertionPointToStart(function_->addEntryBlock());
}

void Recorder::addCall(const Origin& origin, llvm::function_ref<void()> record) {
  builder_.setLoc(graph::toLocation(builder_.getContext(), origin));
  mlir::Block& body = function_->front();
  const mlir::Operation* lastBefore = body.empty() ? nullptr : &body.back();
  record();
  if (!torch::autograd::get_current_node()) return;
  for (auto op = body.rbegin(); op != body.rend() && &*op != lastBefore; ++op) backwardOps_.insert(&*op);
}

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

void Recorder::declareBatch(const at::Tensor& tensor) {
  if (tensor.numel() == 0) return;
  if (Use& use = useOf(tensor); !use.value) load(use, /*isBatch=*/true);
}

graph::Expr Recorder::constantArgument(const at::Tensor& hostTensor) {
  const ElementType element = toElementType(hostTensor.scalar_type());
  // A copy, since the caller may change the tensor afterwards.
  return ownedArgument(hostTensor.detach().to(toScalarType(element)).clone(at::MemoryFormat::Contiguous));
}

graph::Expr Recorder::ownedArgument(const at::Tensor& stored) {
  const std::string name = fmt::format("{}.constant.{}", name_, hostInputs_.constants.size());
  hostInputs_.constants[name] = stored;
  return addArgument(name, stored.sizes().vec(), toElementType(stored.scalar_type()));
}

graph::Expr Recorder::number(double value) {
  if (!takesNumbersAsInputs()) return graph::constant(builder_, value);
  return ownedArgument(at::scalar_tensor(static_cast<float>(value), at::kFloat));
}

/// Drawing from PyTorch's own generator makes `manual_seed` work. Activation checkpointing rewinds that generator, and
/// so gets the keys of the forward pass again.
graph::Expr Recorder::freshRandomKey() {
  const uint64_t drawn = drawFromHostGenerator();
  if (purpose_ != Purpose::EntryPoint) return ownedArgument(at::scalar_tensor(static_cast<int64_t>(drawn), at::kLong));
  mlir::Value& key = randomKeys_[drawn];
  if (!key) {
    std::vector<std::string>& names = hostInputs_.randomKeys[name_];
    names.push_back(fmt::format("{}.random_key.{}", name_, names.size()));
    key = addArgument(names.back(), {}, ElementType::Int64).value();
  }
  return {builder_, key};
}

void Recorder::addResult(const std::string& name, const graph::Expr& value, bool add) {
  resultAttrs_.push_back(boundaryAttrs(name, graph::kAddAttr, add));
  results_.push_back(value.value());
}

Recorder::Use& Recorder::useOf(const at::Tensor& tensor) {
  requireUsableSize(tensor);
  const CellPtr& cell = cellOf(tensor);
  if (!hasTouched(cell)) {
    // A cell has one producer at most.
    if (purpose_ == Purpose::Pending && cell->producer) valueOf(*cell);
    reinterpretBytes(tensor);
    cell->adopt(tensor);
  }
  if (cell->type != tensor.scalar_type())
    fail(Status::Unsupported, "it views a tensor's bytes as another type, which has no lowering");
  return uses_.try_emplace(cell.get(), Use{cell}).first->second;
}

const std::string& Recorder::nameOf(Use& use) {
  if (!use.name.empty()) return use.name;
  const CellPtr cell = use.cell.lock();
  use.name = purpose_ == Purpose::EntryPoint && !cell->stateName.empty()
                 ? cell->stateName
                 : fmt::format("{}.tensor.{}", name_, hostInputs_.cells.size());
  hostInputs_.cells[use.name] = cell;
  return use.name;
}

void Recorder::load(Use& use, bool isBatch) {
  const CellPtr cell = use.cell.lock();
  const ElementType element = toElementType(cell->type);
  if (cell->holds == Cell::Holds::LostValue)
    fail(Status::Unsupported,
         "it reads a csx tensor {} that comes from another step, or from one that failed. Make that in the "
         "constructor, or as a buffer that is changed in place",
         cell->shape);
  use.value = cell->holds == Cell::Holds::Value ? addArgument(nameOf(use), cell->shape, element, isBatch).value()
                                                : graph::zeros(builder_, cell->shape, element).value();
  use.geometry = Geometry::contiguous(cell->shape);
}

graph::Expr Recorder::read(const at::Tensor& tensor) {
  if (tensor.numel() == 0) return graph::zeros(builder_, tensor.sizes().vec(), toElementType(tensor.scalar_type()));
  if (!tensor.is_privateuseone()) {
    if (tensor.dim() > 0) return constantArgument(tensor);
    if (tensor.is_floating_point()) return number(tensor.item<double>());
    return graph::integer(builder_, tensor.item<int64_t>(), toElementType(tensor.scalar_type()));
  }
  Use& use = useOf(tensor);
  // Outside a step nothing says what the batch is. All that a forward pass reads, but for the weights, counts as that.
  if (const Cell& cell = *cellOf(tensor); !use.value)
    load(use, purpose_ == Purpose::Pending && !isUpdating_ && backwardOps_.empty() && !tensor.requires_grad() &&
                  cell.stateName.empty() && !cell.shape.empty());
  return viewAs({builder_, use.value}, use.geometry, Geometry::of(tensor));
}

graph::Expr Recorder::narrowed(const graph::Expr& value, at::ScalarType type) const {
  const graph::Expr converted = value.to(toElementType(type));
  if (type == at::kBFloat16) return roundTo(kBfloat16, converted);
  if (type == at::kHalf) return roundTo(half_, converted);
  if (storedType(type) == type) return converted;
  const double count = std::ldexp(1, 8 * static_cast<int>(c10::elementSize(type)));
  const double lowest = type == at::kByte ? 0 : -count / 2;
  return ((converted - lowest) & converted.scalar(count - 1)) + lowest;
}

void Recorder::write(const at::Tensor& tensor, const graph::Expr& value) {
  if (tensor.numel() == 0) return;
  const graph::Expr part = narrowed(value, tensor.scalar_type()).expand(tensor.sizes().vec());
  Use& use = useOf(tensor);
  if (fillsItsStorage(tensor)) {
    use.value = part.value();
    use.geometry = Geometry::of(tensor);
  } else {
    if (!use.value) load(use, /*isBatch=*/false);
    const graph::Expr whole = writeThrough({builder_, use.value}, use.geometry, Geometry::of(tensor), part);
    use.value = whole.value();
    use.geometry = Geometry::contiguous(whole.shape());
  }
  use.isWritten = true;
  Cell& cell = *cellOf(tensor);
  if (purpose_ == Purpose::Pending) {
    cell.holds = Cell::Holds::Value;
    cell.producer = shared_from_this();
  } else if (cell.holds == Cell::Holds::Nothing) {
    cell.holds = Cell::Holds::LostValue;
  }
}

void Recorder::declareState(const std::string& name, const at::Tensor& tensor, const std::string& module) {
  if (!tensor.is_privateuseone() || !tensor.is_contiguous() || !fillsItsStorage(tensor))
    fail(Status::InvalidInput, "'{}' must be a contiguous tensor on the csx device, and no view of a larger one", name);
  if (storedType(tensor.scalar_type()) == at::kDouble)
    fail(Status::Unsupported, "'{}' is float64, which the wafer lacks; convert it with .float()", name);
  Cell& cell = *cellOf(tensor);
  if (const auto* earlier = uses_.find(&cell);
      earlier != uses_.end() && cell.stateName == earlier->second.name && !cell.stateName.empty())
    fail(Status::InvalidInput, "'{}' shares its storage with '{}'", name, cell.stateName);
  cell.stateName = name;
  cell.module = module;
  cell.adopt(tensor);
  if (tensor.numel() == 0) return;
  if (cell.holds == Cell::Holds::Nothing) write(tensor, read(tensor));
  if (Use& use = useOf(tensor); !use.value) load(use, /*isBatch=*/false);
  nameOf(useOf(tensor));
  cell.holds = Cell::Holds::Value;
}

mlir::OwningOpRef<mlir::func::FuncOp> Recorder::finish() {
  std::map<std::string, Use*> stored;
  for (Use& use : llvm::make_second_range(uses_)) {
    const CellPtr cell = use.cell.lock();
    if (!use.isWritten || !cell) continue;
    // What is pending may be read by a step that has been traced since.
    if (purpose_ != Purpose::Pending && cell->isReleased) continue;
    if (purpose_ == Purpose::EntryPoint && cell->holds != Cell::Holds::Value) continue;
    stored[nameOf(use)] = &use;
  }
  for (const auto& [name, use] : stored) {
    Cell& cell = *use->cell.lock();
    addResult(name, viewAs({builder_, use->value}, use->geometry, Geometry::contiguous(cell.shape)), /*add=*/false);
    cell.holds = Cell::Holds::Value;
    if (purpose_ == Purpose::Pending) cell.producer.reset();
  }
  mlir::Operation* results = mlir::func::ReturnOp::create(builder_, builder_.getUnknownLoc(), results_);
  function_->setType(builder_.getFunctionType(function_->front().getArgumentTypes(), results->getOperandTypes()));
  function_->setAllArgAttrs(argumentAttrs_);
  function_->setAllResultAttrs(resultAttrs_);
  return std::move(function_);
}

}  // namespace waferloom::csx
