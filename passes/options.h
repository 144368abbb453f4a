#pragma once

#include <optional>

#include "ir/program/wafer.h"
#include "support/error.h"

namespace waferloom {

struct CompileOptions {
  Wafer wafer;
  /// Spread over exactly this rectangle. Without it, the cost model picks one.
  std::optional<GridSize> grid;
  /// Choose layouts and slices for the least SRAM rather than the least time.
  bool saveSram = false;

  /// How much SRAM the streamed, gathered and partial tiles of one kernel should take before it is cut into slices.
  int64_t stagingBudgetBytes() const { return wafer.usableSramBytes() / (saveSram ? 16 : 4); }
};

inline void requireGridOnWafer(const CompileOptions& options) {
  if (options.grid && !Rectangle{.size = options.wafer.size}.encloses({.size = *options.grid}))
    fail(Status::InvalidInput, "a {} grid does not lie on {}, which has {} PEs; choose a smaller grid",
         toString(*options.grid), options.wafer.name, toString(options.wafer.size));
}

}  // namespace waferloom
