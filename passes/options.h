#pragma once

#include <array>
#include <limits>
#include <map>
#include <optional>
#include <string>

#include "ir/program/executable.h"
#include "ir/program/wafer.h"
#include "support/error.h"

namespace waferloom {

/// What `csx.performance.micro_batch_size` asks for.
struct MicroBatching {
  enum class Mode : unsigned char {
    /// The fastest that a short search finds. A batch that fits with room to spare stays whole.
    Auto,
    Whole,
    /// Exactly `size`, and a shorter last one if that does not divide the batch.
    Pinned,
    /// The fastest of a range of sizes, all of which are reported.
    Explore,
  };
  Mode mode = Mode::Auto;
  int64_t size = 1;
  Interval explored = {1, std::numeric_limits<int64_t>::max()};
};

/// How much of the work on a weight, or on its gradient, is left once known zeros are skipped.
struct WeightUse {
  double nonzeroShare = 1;
  /// Of the tokens, for an expert's weight.
  double routedShare = 1;
};

/// What may take one part in so many of a PE's SRAM.
struct SramParts {
  /// The streamed, gathered and partial tiles of one kernel, before it is cut into slices.
  int64_t staging;
  /// The same tiles in the thinnest slices that a layout allows, before that layout is ruled out.
  int64_t thinnestStaging;
  /// A tensor spread evenly as float32, before it is cut into blocks, and one of those blocks.
  int64_t wholeTensor;
  int64_t block;
};

/// By SRAM pressure. Thinner slices cost the least time, so they come first.
inline constexpr std::array<SramParts, 4> kSramParts = {{
    {.staging = 6, .thinnestStaging = 6, .wholeTensor = 8, .block = 12},
    {.staging = 12, .thinnestStaging = 6, .wholeTensor = 10, .block = 12},
    {.staging = 24, .thinnestStaging = 12, .wholeTensor = 12, .block = 24},
    {.staging = 48, .thinnestStaging = 48, .wholeTensor = 14, .block = 96},
}};

struct CompileOptions {
  Wafer wafer;
  /// Spread over exactly this rectangle. Without it, the cost model picks one.
  std::optional<GridSize> grid;
  /// Each step up gives away more time to save SRAM. `compile` raises it until the program fits.
  int sramPressure = 0;
  static constexpr int kHighestSramPressure = kSramParts.size() - 1;
  /// What wl-save-sram leaves free beyond its usual margin. `compile` raises this too.
  int64_t sramHeadroomBytes = 0;
  /// What it takes a spill to cost, in multiples of its time on the link. How much of that is hidden shows only in the
  /// finished program, so `compile` tries several.
  double spillPrice = 2;

  /// The passes split the batch only if this is pinned. `compile` pins each size that it tries.
  MicroBatching microBatch;
  /// The samples along the first dimension of the batch. By default, the extent of that dimension.
  std::optional<int64_t> batchSize;
  /// The systems that share the batch.
  int64_t wafers = 1;
  /// By the name of the tensor in external memory.
  std::map<std::string, WeightUse> weightUses;

  /// Without it, the runtime compiles under both and keeps the faster.
  std::optional<Strategy> strategy = Strategy::WeightStreaming;
  /// Of a pipeline. Without it, `compile` searches for the fastest number, and wl-cut-stages takes the most.
  std::optional<int64_t> stages;

  GridSize widestGrid() const { return grid.value_or(wafer.size); }
  int64_t peCount() const { return Rectangle{.size = widestGrid()}.peCount(); }
  const SramParts& sramParts() const { return kSramParts.at(sramPressure); }
  int64_t stagingBudgetBytes() const { return wafer.usableSramBytes() / sramParts().staging; }
  /// What layouts pay for holding a byte through a whole step. Even the lowest price is above that of sending it again.
  double cyclesPerHeldByte() const { return 2 << (3 * sramPressure); }
};

inline void requireGridOnWafer(const CompileOptions& options) {
  if (options.grid && !Rectangle{.size = options.wafer.size}.encloses({.size = *options.grid}))
    fail(Status::InvalidInput, "a {} grid does not lie on {}, which has {} PEs; choose a smaller grid",
         toString(*options.grid), options.wafer.name, toString(options.wafer.size));
}

}  // namespace waferloom
