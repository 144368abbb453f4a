#pragma once

#include <optional>

#include "ir/program/wafer.h"
#include "support/error.h"

namespace waferloom {

struct CompileOptions {
  Wafer wafer;
  /// Spread over exactly this rectangle. Without it, the cost model picks one.
  std::optional<GridSize> grid;
  /// Each step up gives away more time to save SRAM. `compile` raises it until the program fits.
  int sramPressure = 0;
  static constexpr int kHighestSramPressure = 3;

  /// How much SRAM the streamed, gathered and partial tiles of one kernel should take before it is cut into slices.
  int64_t stagingBudgetBytes() const { return wafer.usableSramBytes() / (6 << sramPressure); }
  /// What layouts pay for holding a byte through a whole step. Even the lowest price is above that of sending it again.
  double cyclesPerHeldByte() const { return 2 << (3 * sramPressure); }
};

inline void requireGridOnWafer(const CompileOptions& options) {
  if (options.grid && !Rectangle{.size = options.wafer.size}.encloses({.size = *options.grid}))
    fail(Status::InvalidInput, "a {} grid does not lie on {}, which has {} PEs; choose a smaller grid",
         toString(*options.grid), options.wafer.name, toString(options.wafer.size));
}

}  // namespace waferloom
