#include "frontend/dispatch.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/native/TypeProperties.h>
#include <ATen/ops/empty.h>

#include "frontend/device.h"
#include "frontend/pending.h"
#include "frontend/recorder.h"

namespace waferloom::csx {
namespace {

[[noreturn]] void raiseToCaller(const Error& error) {
  caller().raise(error);
  throw error;
}

std::string parameterModuleOf(c10::ArrayRef<c10::IValue> arguments) {
  for (const c10::IValue& argument : arguments)
    if (argument.isTensor() && argument.toTensor().defined() && argument.toTensor().is_privateuseone() &&
        argument.toTensor().numel() > 0)
      if (const std::string& module = cellOf(argument.toTensor())->module; !module.empty()) return module;
  return {};
}

/// A new result has the type that its `dtype` argument says, or else the widest of the tensor arguments', as long as
/// that is stored as the value is.
at::ScalarType resultType(const c10::FunctionSchema& schema, c10::ArrayRef<c10::IValue> arguments,
                          ElementType element) {
  const at::ScalarType stored = toScalarType(element);
  const auto orStored = [&](at::ScalarType type) { return storedType(type) == stored ? type : stored; };
  if (const std::optional<int> dtype = schema.argumentIndexWithName("dtype"); dtype && !arguments[*dtype].isNone())
    return orStored(arguments[*dtype].toScalarType());
  at::native::ResultTypeState state;
  const auto consider = [&](const at::Tensor& tensor) {
    if (tensor.defined() && storedType(tensor.scalar_type()) == stored)
      state = at::native::update_result_type_state(tensor, state);
  };
  for (const c10::IValue& argument : arguments) {
    if (argument.isTensor()) consider(argument.toTensor());
    if (argument.isTensorList()) std::ranges::for_each(argument.toTensorVector(), consider);
  }
  return orStored(at::native::result_type(state));
}

/// The argument that an in-place or `out` op writes this result to, or else a new tensor.
at::Tensor destinationOf(const c10::FunctionSchema& schema, size_t result, c10::ArrayRef<c10::IValue> arguments,
                         const graph::Expr& value) {
  const c10::AliasInfo* alias = schema.returns()[result].alias_info();
  for (size_t i = 0; alias != nullptr && i < arguments.size(); ++i) {
    const c10::Argument& formal = schema.arguments()[i];
    if (formal.alias_info() == nullptr || !(*formal.alias_info() == *alias)) continue;
    const at::Tensor& tensor = arguments[i].toTensor();
    if (!tensor.is_privateuseone())
      fail(Status::Unsupported,
           "it writes a csx value into a host tensor; move that to csx first, or the model back with .cpu()");
    return formal.is_out() && tensor.sizes() != value.shape() ? tensor.resize_({0}).resize_(value.shape()) : tensor;
  }
  return at::empty(value.shape(), at::device(device()).dtype(resultType(schema, arguments, value.element())));
}

[[noreturn]] void refuseWithoutLowering() {
  fail(Status::Unsupported, "it has no lowering. Write it with the ops in docs/ops.md, or run on the CPU");
}

[[noreturn]] void refuseWithoutLowering(const c10::OperatorHandle& op) {
  if (op.hasTag(at::Tag::dynamic_output_shape)) refuseDataDependentShape();
  if (op.hasTag(at::Tag::data_dependent_output))
    fail(Status::Unsupported, "it gives Python a value. Compute that as a tensor, and read it in a step closure");
  refuseWithoutLowering();
}

bool isAllBytes(const at::Tensor& tensor) {
  return tensor.scalar_type() == at::kByte && tensor.is_contiguous() && fillsItsStorage(tensor);
}

/// A tensor over the whole of another's storage, with the type that this was written in.
at::Tensor wholeStorageOf(const at::Tensor& tensor, const Cell& like) {
  return at::empty({0}, tensor.options().dtype(like.type)).set_(tensor.storage(), 0, like.shape);
}

}  // namespace

void recordOp(const std::string& name, c10::ArrayRef<c10::IValue> arguments,
              const std::function<void(Recorder&)>& record) {
  const std::string source = caller().sourceLine();
  const at::AutoDispatchBelowADInplaceOrView belowAutograd;
  const std::scoped_lock lock(deviceMutex());
  Recorder& recorder = activeRecorder();
  const Origin origin =
      recorder.modules().attribute({.module = parameterModuleOf(arguments), .op = name, .source = source});
  try {
    recorder.addCall(origin, [&] { record(recorder); });
  } catch (const Error& error) {
    raiseToCaller(
        {error.status(), fmt::format("{}{} cannot go on the wafer: {}", name, inModule(origin), error.what())});
  }
}

void recordCall(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::FunctionSchema& schema = op.schema();
  const torch::jit::Stack arguments = torch::jit::pop(*stack, schema.arguments().size());
  recordOp(schema.name(), arguments, [&](Recorder& recorder) {
    const Lowering* lowering = findLowering(schema.name());
    const Results results = lowering != nullptr ? (*lowering)(Call(recorder, schema, arguments)) : Results();
    if (lowering == nullptr || results.size() != schema.returns().size()) refuseWithoutLowering(op);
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

void refuseOp(const std::string& name) {
  recordOp(name, {}, [](Recorder& /*recorder*/) { refuseWithoutLowering(); });
}

void recordCopy(const at::Tensor& source, const at::Tensor& destination) {
  if (destination.numel() == 0) return;
  if (!source.is_privateuseone()) {
    if (tryCopyFromHost(source, destination)) return;
  } else if (const Cell& cell = *cellOf(source); isAllBytes(source) && isAllBytes(destination) &&
                                                 source.sizes() == destination.sizes() && cell.type != at::kByte &&
                                                 cell.holds != Cell::Holds::Nothing) {
    // This is how a storage is cloned, as by deepcopy.
    recordCopy(wholeStorageOf(source, cell), wholeStorageOf(destination, cell));
    return;
  }
  recordOp("aten::copy_", {source}, [&](Recorder& recorder) {
    // Under mixed precision a product reads a parameter's cast, and still belongs to that parameter's module.
    if (Cell& cast = *cellOf(destination); cast.module.empty() && source.scalar_type() != destination.scalar_type())
      cast.module = parameterModuleOf({source});
    recorder.write(
        destination,
        recorder.read(source.is_privateuseone() ? source : source.to(storedType(destination.scalar_type()))));
  });
}

at::Tensor readValues(const at::Tensor& tensor) {
  if (Recorder* recorder = Recorder::ofStep()) {
    const Origin origin = recorder->modules().attribute({.source = caller().sourceLine()});
    raiseToCaller({Status::Unsupported,
                   fmt::format("a value is read{}, but a csx tensor has no value while its step is being traced. Read "
                               "it in a step closure or after the step; to branch on it, use torch.where",
                               inModule(origin))});
  }
  try {
    return readOnHost(tensor);
  } catch (const Error& error) {
    raiseToCaller(error);
  }
}

}  // namespace waferloom::csx
