#include "frontend/call.h"

#include <ATen/WrapDimUtils.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/native/TypeProperties.h>
#include <ATen/ops/empty.h>

#include "frontend/device.h"
#include "frontend/recorder.h"
#include "ir/graph/location.h"
#include "support/error.h"

namespace waferloom::csx {
namespace {

const Lowering* findLowering(std::string_view name) {
  static const Lowerings kLowerings = [] {
    Lowerings lowerings;
    addElementwiseLowerings(lowerings);
    addIndexingLowerings(lowerings);
    addLayerLowerings(lowerings);
    return lowerings;
  }();
  constexpr std::string_view kNamespace = "aten::";
  if (!name.starts_with(kNamespace)) return nullptr;
  name.remove_prefix(kNamespace.size());
  if (name.ends_with('_')) name.remove_suffix(1);
  const auto found = kLowerings.find(std::string(name));
  return found == kLowerings.end() ? nullptr : &found->second;
}

std::string parameterModuleOf(c10::ArrayRef<c10::IValue> arguments) {
  for (const c10::IValue& argument : arguments)
    if (argument.isTensor() && argument.toTensor().defined() && argument.toTensor().is_privateuseone())
      if (const std::string& module = cellOf(argument.toTensor())->module; !module.empty()) return module;
  return {};
}

/// A new floating-point result is as wide as its `dtype` argument says, or else as the widest such tensor argument.
at::ScalarType floatingResultType(const c10::FunctionSchema& schema, c10::ArrayRef<c10::IValue> arguments) {
  if (const std::optional<int> dtype = schema.argumentIndexWithName("dtype"); dtype && !arguments[*dtype].isNone())
    return arguments[*dtype].toScalarType();
  at::native::ResultTypeState state;
  for (const c10::IValue& argument : arguments) {
    if (argument.isTensor()) state = at::native::update_result_type_state(argument.toTensor(), state);
    if (argument.isTensorList())
      for (const at::Tensor& tensor : argument.toTensorVector())
        state = at::native::update_result_type_state(tensor, state);
  }
  const at::ScalarType widest = at::native::result_type(state);
  return storedType(widest) == at::kFloat ? widest : at::kFloat;
}

/// The argument that an in-place or `out` op writes this result to, or else a new tensor.
at::Tensor destinationOf(const c10::FunctionSchema& schema, size_t result, c10::ArrayRef<c10::IValue> arguments,
                         const graph::Expr& value) {
  const c10::AliasInfo* alias = schema.returns()[result].alias_info();
  for (size_t i = 0; alias != nullptr && i < arguments.size(); ++i) {
    const c10::Argument& formal = schema.arguments()[i];
    if (formal.alias_info() == nullptr || !(*formal.alias_info() == *alias)) continue;
    const at::Tensor& tensor = arguments[i].toTensor();
    if (!tensor.is_privateuseone()) fail(Status::Unsupported, "it writes a csx value into a host tensor");
    return formal.is_out() && tensor.numel() == 0 ? tensor.resize_(value.shape()) : tensor;
  }
  const at::ScalarType type =
      value.element() == ElementType::Float32 ? floatingResultType(schema, arguments) : toScalarType(value.element());
  return at::empty(value.shape(), at::device(device()).dtype(type));
}

}  // namespace

graph::Builder& Call::builder() const { return recorder_.builder(); }
graph::Expr Call::randomKey() const { return recorder_.freshRandomKey(); }

bool Call::has(size_t index) const {
  const c10::IValue& argument = arguments_[index];
  return !argument.isNone() && (!argument.isTensor() || argument.toTensor().defined());
}

graph::Expr Call::read(const at::Tensor& tensor) const { return recorder_.read(tensor); }

graph::Expr Call::value(size_t index) const {
  const c10::IValue& argument = arguments_[index];
  if (argument.isTensor()) return recorder_.read(argument.toTensor());
  if (argument.isDouble()) return graph::constant(builder(), argument.toDouble());
  return graph::integer(builder(), argument.toScalar().toLong());
}

ElementType Call::common(std::initializer_list<size_t> indices) const {
  at::native::ResultTypeState state;
  for (const size_t index : indices)
    state = arguments_[index].isTensor() ? at::native::update_result_type_state(arguments_[index].toTensor(), state)
                                         : at::native::update_result_type_state(arguments_[index].toScalar(), state);
  return toElementType(at::native::result_type(state));
}

ElementType Call::element(size_t index) const { return toElementType(arguments_[index].toTensor().scalar_type()); }

int Call::dim(size_t index) const {
  return static_cast<int>(at::maybe_wrap_dim(arguments_[index].toInt(), std::ssize(shape(0))));
}

Dims Call::dims(size_t index) const {
  const int64_t rank = std::ssize(shape(0));
  if (rank == 0 || !has(index) || arguments_[index].toIntVector().empty()) return allDims(rank);
  Dims dims;
  for (const int64_t dim : arguments_[index].toIntVector())
    dims.push_back(static_cast<int>(at::maybe_wrap_dim(dim, rank)));
  std::ranges::sort(dims);
  return dims;
}

void recordOp(const std::string& name, c10::ArrayRef<c10::IValue> arguments,
              const std::function<void(Recorder&)>& record) {
  Recorder* recorder = Recorder::active();
  if (recorder == nullptr) fail(Status::Unsupported, "{} was called on a csx tensor outside a traced step", name);
  const at::AutoDispatchBelowADInplaceOrView belowAutograd;
  const std::scoped_lock lock(recorder->mutex());
  const Origin origin = {recorder->modules().attribute(parameterModuleOf(arguments)), name};
  recorder->builder().setLoc(graph::toLocation(recorder->builder().getContext(), origin));
  try {
    record(*recorder);
  } catch (const Error& error) {
    fail(error.status(), "{}{} cannot go on the wafer: {}", name, inModule(origin), error.what());
  }
}

void recordCall(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::FunctionSchema& schema = op.schema();
  const torch::jit::Stack arguments = torch::jit::pop(*stack, schema.arguments().size());
  recordOp(schema.name(), arguments, [&](Recorder& recorder) {
    const Lowering* lowering = findLowering(schema.name());
    const Results results = lowering != nullptr ? (*lowering)(Call(recorder, arguments)) : Results();
    if (lowering == nullptr || results.size() != schema.returns().size())
      fail(Status::Unsupported, "it has no lowering. Use other ops, or run with --target_device CPU");
    for (size_t i = 0; i < results.size(); ++i) {
      at::Tensor tensor;
      if (const std::optional<graph::Expr>& result = results[i]) {
        tensor = destinationOf(schema, i, arguments, *result);
        recorder.write(tensor, *result);
      }
      stack->emplace_back(std::move(tensor));
    }
  });
}

void recordCopy(const at::Tensor& source, const at::Tensor& destination) {
  // Moving a model to the device needs no recording: its data waits in the cell until a step reads it.
  Cell& cell = *cellOf(destination);
  if (Recorder::active() == nullptr && !source.is_privateuseone() && fillsItsStorage(destination) &&
      cell.stateName.empty()) {
    cell.hostData = at::empty(destination.sizes(), destination.options().device(at::kCPU)).copy_(source.detach());
    cell.geometry = Geometry::of(destination);
    return;
  }
  recordOp("aten::copy_", {source}, [&](Recorder& recorder) {
    recorder.write(
        destination,
        recorder.read(source.is_privateuseone() ? source : source.to(storedType(destination.scalar_type()))));
  });
}

}  // namespace waferloom::csx
