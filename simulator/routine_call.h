// How the simulator calls a `Routine` that the runtime has compiled for the host.
#pragma once

#include <array>
#include <cstdint>

#include "ir/program/executable.h"

namespace waferloom {

/// A rows x columns sweep, in which columns run along the iteration space's innermost dimension. Each operand's
/// element lies at `start + row * rowStride + column * columnStride`, in bytes. For an iota that number is the element.
struct RoutineCall {
  int64_t rows;
  int64_t columns;
  std::array<int64_t, kMaxOperands> starts;
  std::array<int64_t, kMaxOperands> rowStrides;
  std::array<int64_t, kMaxOperands> columnStrides;
};

/// Combined outputs are combined into what memory already holds.
using RoutineFunction = void (*)(const RoutineCall*);

}  // namespace waferloom
