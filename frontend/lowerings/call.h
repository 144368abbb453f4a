// One call of an ATen op, as a lowering sees it. A lowering is the op's formula in `graph` ops.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/function_schema.h>

#include <functional>
#include <initializer_list>

#include "frontend/lowerings/types.h"
#include "ir/graph/expr.h"

namespace waferloom::csx {

/// What a lowering needs of the recording that it adds to.
class Tape {
 public:
  virtual ~Tape() = default;

  virtual graph::Builder& builder() = 0;
  /// A host tensor becomes a constant.
  virtual graph::Expr read(const at::Tensor& tensor) = 0;
  /// Broadcasts, converts and rounds `value` to fit `tensor`.
  virtual void write(const at::Tensor& tensor, const graph::Expr& value) = 0;
  /// What a tensor of this type would hold of the value.
  virtual graph::Expr narrowed(const graph::Expr& value, at::ScalarType type) const = 0;
  virtual graph::Expr number(double value) = 0;
  /// If so, the graph must not depend on the values of numbers, which change from one call of it to the next.
  virtual bool takesNumbersAsInputs() const = 0;
  virtual graph::Expr freshRandomKey() = 0;
};

/// The arguments, by their position in the op's schema. A lowering sees an op's functional, in-place and `out` forms
/// alike, and tensors and numbers alike where the op has both overloads.
class Call {
 public:
  Call(Tape& tape, const c10::FunctionSchema& schema, c10::ArrayRef<c10::IValue> arguments)
      : tape_(tape), schema_(schema), arguments_(arguments) {}

  Tape& tape() const { return tape_; }
  graph::Builder& builder() const { return tape_.builder(); }
  graph::Expr read(const at::Tensor& tensor) const { return tape_.read(tensor); }

  size_t size() const { return arguments_.size(); }
  const c10::IValue& operator[](size_t index) const { return arguments_[index]; }
  /// The position of an argument, for lowerings that serve several schemas. Past the end if this one lacks it.
  size_t at(std::string_view name) const;
  /// False for an absent argument.
  bool has(size_t index) const;
  bool flag(size_t index) const { return has(index) && arguments_[index].toBool(); }

  graph::Expr value(size_t index) const;
  graph::Expr value(size_t index, ElementType element) const;
  graph::Expr real(size_t index) const { return value(index, ElementType::Float32); }
  /// Whether the argument is a factor of 1, which the graph can do without.
  bool isOne(size_t index) const;
  /// The type to which PyTorch promotes these arguments.
  ElementType common(std::initializer_list<size_t> indices) const { return toElementType(commonType(indices)); }
  /// An argument in the type that it has in common with another. Arithmetic on 16-bit floats takes its operands as they
  /// are; a comparison `rounds` them.
  graph::Expr promoted(size_t index, size_t other, bool rounds) const;

  /// These do not read the tensor.
  Shape shape(size_t index) const { return arguments_[index].toTensor().sizes().vec(); }
  ElementType element(size_t index) const { return toElementType(arguments_[index].toTensor().scalar_type()); }

  double number(size_t index) const { return arguments_[index].toScalar().toDouble(); }
  /// From a list with one entry for each axis, or a single one for all.
  int64_t along(size_t index, size_t axis) const;
  /// A dimension of argument 0, counted from the front.
  int dim(size_t index) const;
  /// Likewise one or a list of them, sorted. Absent or empty means all.
  Dims dims(size_t index) const;

 private:
  at::ScalarType commonType(std::initializer_list<size_t> indices) const;

  Tape& tape_;
  const c10::FunctionSchema& schema_;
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
using Lowerings = std::map<std::string, Lowering, std::less<>>;

const Lowerings& lowerings();
/// Null if there is none for an op of this name, such as "aten::add_".
const Lowering* findLowering(std::string_view name);

[[noreturn]] void refuseDataDependentShape();

// Each adds those of one file.
void addArithmeticLowerings(Lowerings& ops);
void addConvolutionLowerings(Lowerings& ops);
void addFillLowerings(Lowerings& ops);
void addIndexingLowerings(Lowerings& ops);
void addLayerLowerings(Lowerings& ops);
void addLossLowerings(Lowerings& ops);
void addNormLowerings(Lowerings& ops);
void addOrderingLowerings(Lowerings& ops);
void addReductionLowerings(Lowerings& ops);
void addResamplingLowerings(Lowerings& ops);
void addScatterLowerings(Lowerings& ops);

}  // namespace waferloom::csx
