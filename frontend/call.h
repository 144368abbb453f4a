// One call of an ATen op on the csx device, and how it is recorded.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <functional>
#include <initializer_list>

#include "ir/graph/expr.h"

namespace waferloom::csx {

class Recorder;

/// The arguments, by their position in the op's schema. A lowering sees an op's functional, in-place and `out` forms
/// alike, and tensors and numbers alike where the op has both overloads.
class Call {
 public:
  Call(Recorder& recorder, c10::ArrayRef<c10::IValue> arguments) : recorder_(recorder), arguments_(arguments) {}

  graph::Builder& builder() const;
  graph::Expr randomKey() const;

  size_t size() const { return arguments_.size(); }
  const c10::IValue& operator[](size_t index) const { return arguments_[index]; }
  /// False for an absent optional argument.
  bool has(size_t index) const;

  graph::Expr read(const at::Tensor& tensor) const;
  graph::Expr value(size_t index) const;
  graph::Expr value(size_t index, ElementType element) const { return value(index).to(element); }
  graph::Expr real(size_t index) const { return value(index, ElementType::Float32); }
  /// The type to which PyTorch promotes these arguments.
  ElementType common(std::initializer_list<size_t> indices) const;

  /// These do not read the tensor.
  Shape shape(size_t index) const { return arguments_[index].toTensor().sizes().vec(); }
  ElementType element(size_t index) const;

  double number(size_t index) const { return arguments_[index].toScalar().toDouble(); }
  /// A dimension of argument 0, counted from the front.
  int dim(size_t index) const;
  /// Likewise a list of them, sorted. Absent or empty means all.
  Dims dims(size_t index) const;

 private:
  Recorder& recorder_;
  c10::ArrayRef<c10::IValue> arguments_;
};

/// One for each result of the op; absent where autograd did not ask for a gradient.
class Results : public std::vector<std::optional<graph::Expr>> {
 public:
  using vector::vector;
  // NOLINTNEXTLINE(google-explicit-constructor): most lowerings have one result and simply return it.
  Results(const graph::Expr& only) : vector{only} {}
};

using Lowering = std::function<Results(const Call&)>;
/// By the op's name, without "aten::", overload or in-place underscore.
using Lowerings = std::unordered_map<std::string, Lowering>;

void addElementwiseLowerings(Lowerings& lowerings);
void addIndexingLowerings(Lowerings& lowerings);
void addLayerLowerings(Lowerings& lowerings);

/// Runs `record` with the op's location set, and puts that location in front of any error.
void recordOp(const std::string& name, c10::ArrayRef<c10::IValue> arguments,
              const std::function<void(Recorder&)>& record);

/// The device's boxed kernel. Throws, naming the op and its module, if the op has no lowering.
void recordCall(const c10::OperatorHandle& op, torch::jit::Stack* stack);
void recordCopy(const at::Tensor& source, const at::Tensor& destination);

}  // namespace waferloom::csx
