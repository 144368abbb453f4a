// From a call of PyTorch's dispatcher to recorded ops.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <functional>

namespace waferloom::csx {

class Recorder;

/// Runs `record` with the op's location set, and puts that location in front of any error.
void recordOp(const std::string& name, c10::ArrayRef<c10::IValue> arguments,
              const std::function<void(Recorder&)>& record);

/// The device's boxed kernel. Throws, naming the op and its place, if the op has no lowering.
void recordCall(const c10::OperatorHandle& op, torch::jit::Stack* stack);
/// Throws what that does for an op that has no lowering.
void refuseOp(const std::string& name);
void recordCopy(const at::Tensor& source, const at::Tensor& destination);
/// Outside a step it runs what is pending. Inside one it throws.
at::Tensor readValues(const at::Tensor& tensor);

}  // namespace waferloom::csx
