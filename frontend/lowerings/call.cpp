#include "frontend/lowerings/call.h"

#include <ATen/WrapDimUtils.h>
#include <ATen/native/TypeProperties.h>

#include "support/error.h"

namespace waferloom::csx {

const Lowerings& lowerings() {
  static const Lowerings kLowerings = [] {
    Lowerings ops;
    for (const auto add : {addArithmeticLowerings, addConvolutionLowerings, addFillLowerings, addIndexingLowerings,
                           addLayerLowerings, addLossLowerings, addNormLowerings, addOrderingLowerings,
                           addReductionLowerings, addResamplingLowerings, addScatterLowerings})
      add(ops);
    return ops;
  }();
  return kLowerings;
}

const Lowering* findLowering(std::string_view name) {
  constexpr std::string_view kNamespace = "aten::";
  if (!name.starts_with(kNamespace)) return nullptr;
  name.remove_prefix(kNamespace.size());
  if (name.ends_with('_') && !name.ends_with("__")) name.remove_suffix(1);
  const auto found = lowerings().find(name);
  return found == lowerings().end() ? nullptr : &found->second;
}

void refuseDataDependentShape() {
  fail(Status::Unsupported,
       "the shape of its result depends on the data. Keep the shape and mask instead, as with torch.where");
}

size_t Call::at(std::string_view name) const {
  const std::optional<int> index = schema_.argumentIndexWithName(name);
  return index ? *index : size();
}

bool Call::has(size_t index) const {
  if (index >= size()) return false;
  const c10::IValue& argument = arguments_[index];
  return !argument.isNone() && (!argument.isTensor() || argument.toTensor().defined());
}

graph::Expr Call::value(size_t index) const {
  const c10::IValue& argument = arguments_[index];
  if (argument.isTensor()) return tape_.read(argument.toTensor());
  if (argument.isDouble()) return tape_.number(argument.toDouble());
  return graph::integer(builder(), argument.toScalar().toLong());
}

graph::Expr Call::value(size_t index, ElementType element) const {
  const c10::IValue& argument = arguments_[index];
  const bool isOnHost = argument.isTensor() && argument.toTensor().is_cpu() && argument.toTensor().dim() == 0;
  if (!argument.isTensor() || isOnHost) {
    const at::Scalar given = isOnHost ? argument.toTensor().item() : argument.toScalar();
    // A rate may well be the whole number 0 or 1 at one step.
    if (element == ElementType::Float32 && tape_.takesNumbersAsInputs()) return tape_.number(given.toDouble());
    // Not by way of float32.
    if (element != ElementType::Float32 && given.isFloatingPoint())
      return graph::integer(builder(), element == ElementType::Bool ? int64_t{given.toBool()} : given.toLong(),
                            element);
  }
  return value(index).to(element);
}

bool Call::isOne(size_t index) const {
  return number(index) == 1 && !(arguments_[index].isDouble() && tape_.takesNumbersAsInputs());
}

graph::Expr Call::promoted(size_t index, size_t other, bool rounds) const {
  const at::ScalarType type = commonType({index, other});
  const graph::Expr operand = value(index, toElementType(type));
  const bool hasType = arguments_[index].isTensor() && arguments_[index].toTensor().scalar_type() == type;
  return hasType || (operand.isReal() && !rounds) ? operand : tape_.narrowed(operand, type);
}

at::ScalarType Call::commonType(std::initializer_list<size_t> indices) const {
  at::native::ResultTypeState state;
  for (const size_t index : indices)
    state = arguments_[index].isTensor() ? at::native::update_result_type_state(arguments_[index].toTensor(), state)
                                         : at::native::update_result_type_state(arguments_[index].toScalar(), state);
  return at::native::result_type(state);
}

int64_t Call::along(size_t index, size_t axis) const {
  const std::vector<int64_t> values = arguments_[index].toIntVector();
  if (values.size() != 1 && values.size() <= axis)
    fail(Status::InvalidInput, "its {} has {} entries, which is too few", schema_.arguments()[index].name(),
         values.size());
  return values[values.size() == 1 ? 0 : axis];
}

int Call::dim(size_t index) const {
  return static_cast<int>(at::maybe_wrap_dim(arguments_[index].toInt(), std::ssize(shape(0))));
}

Dims Call::dims(size_t index) const {
  const int64_t rank = std::ssize(shape(0));
  if (!has(index)) return allDims(rank);
  const c10::IValue& given = arguments_[index];
  Dims dims;
  for (const int64_t dim : given.isInt() ? Shape{given.toInt()} : given.toIntVector())
    dims.push_back(static_cast<int>(at::maybe_wrap_dim(dim, rank)));
  std::ranges::sort(dims);
  if (std::ranges::adjacent_find(dims) != dims.end()) fail(Status::InvalidInput, "it names a dimension twice");
  return rank == 0 || dims.empty() ? allDims(rank) : dims;
}

}  // namespace waferloom::csx
