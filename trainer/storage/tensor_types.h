#pragma once

#include <c10/core/ScalarType.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "support/error.h"

namespace waferloom {

/// An element type, as each file format calls it.
struct TensorType {
  at::ScalarType scalar;
  /// After "torch.".
  std::string_view name;
  std::string_view safetensorsName;
  /// As `cerebras.pytorch` 2.10 writes it, or -1 where it has none.
  int vendorCode;
};

inline constexpr std::array<TensorType, 10> kTensorTypes = {{{at::kFloat, "float32", "F32", 11},
                                                             {at::kDouble, "float64", "F64", -1},
                                                             {at::kHalf, "float16", "F16", 10},
                                                             {at::kLong, "int64", "I64", 5},
                                                             {at::kInt, "int32", "I32", 4},
                                                             {at::kShort, "int16", "I16", 3},
                                                             {at::kChar, "int8", "I8", -1},
                                                             {at::kByte, "uint8", "U8", 6},
                                                             {at::kBool, "bool", "BOOL", 1},
                                                             {at::kBFloat16, "bfloat16", "BF16", 15}}};

/// The type whose `field` is `value`, or null.
template <typename Field, typename Value>
const TensorType* findTensorType(Field TensorType::* field, const Value& value) {
  const auto* found = std::ranges::find(kTensorTypes, value, field);
  return found == kTensorTypes.end() ? nullptr : found;
}

inline const TensorType& requireTensorType(at::ScalarType scalar) {
  const TensorType* type = findTensorType(&TensorType::scalar, scalar);
  if (type == nullptr) fail(Status::Unsupported, "a checkpoint cannot hold a tensor of {}", c10::toString(scalar));
  return *type;
}

}  // namespace waferloom
