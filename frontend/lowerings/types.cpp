#include "frontend/lowerings/types.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "support/error.h"

namespace waferloom::csx {
namespace {

constexpr std::array kScalarTypes = {at::kFloat, at::kInt, at::kLong, at::kBool};

}  // namespace

ElementType toElementType(at::ScalarType type) {
  const auto* found = std::ranges::find(kScalarTypes, storedType(type));
  if (found == kScalarTypes.end())
    fail(Status::Unsupported, "the wafer has float32, 16-bit float, integer and bool tensors, but no {}; use float32",
         c10::toString(type));
  return static_cast<ElementType>(found - kScalarTypes.begin());
}

at::ScalarType toScalarType(ElementType element) { return kScalarTypes.at(static_cast<size_t>(element)); }

double lowestOf(ElementType element) {
  if (element == ElementType::Float32) return -std::numeric_limits<double>::infinity();
  return element == ElementType::Bool ? 0 : -std::ldexp(1, 8 * static_cast<int>(byteSize(element)) - 1);
}

}  // namespace waferloom::csx
