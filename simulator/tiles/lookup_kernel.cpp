#include <optional>

#include "simulator/tiles/kernels.h"
#include "simulator/tiles/loop_nest.h"
#include "simulator/tiles/transfer.h"
#include "support/error.h"

namespace waferloom {
namespace {

enum Operand : unsigned char { Indices, Values, Result };
using Nest = LoopNest<3>;

/// The two innermost loops. A result always counts as a sum, which turns -0 into +0 even with nothing to add to.
struct Sheet {
  Nest::Level columns;
  Nest::Level rows;
  /// Of the indexed dimension: all of it, the part that the box holds, and a step along it.
  int64_t extent;
  Interval held;
  Nest::Offsets indexStrides;
  bool adds;
};

inline void moveRun(const float* __restrict values, float* __restrict result, int64_t length, bool adds) {
  if (adds) {
    for (int64_t i = 0; i < length; ++i) result[i] += values[i];
  } else {
    for (int64_t i = 0; i < length; ++i) result[i] = 0.0F + values[i];
  }
}

/// Stops at an index that is outside the table, and returns it: GCC lets no exception out of a cloned function.
// Clang fails to link the clones, and their resolver would run before ThreadSanitizer has started.
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
[[gnu::target_clones("avx2", "default")]]
#endif
std::optional<int64_t> lookUp(const Sheet sheet, const Nest::Offsets starts) {
  const bool movesRuns = sheet.columns.strides == Nest::Offsets{0, sizeof(float), sizeof(float)};
  for (int64_t row = 0; row < sheet.rows.extent; ++row)
    for (int64_t column = 0; column < (movesRuns ? 1 : sheet.columns.extent); ++column) {
      const auto address = [&](Operand operand) {
        return starts[operand] + row * sheet.rows.strides[operand] + column * sheet.columns.strides[operand];
      };
      const int64_t index = *at<int64_t>(address(Indices));
      if (index < sheet.held.begin || index >= sheet.held.end) {
        if (index < 0 || index >= sheet.extent) return index;
        continue;
      }
      const auto* value = at<float>(address(Values) + (index - sheet.held.begin) * sheet.indexStrides[Values]);
      auto* result = at<float>(address(Result) + (index - sheet.held.begin) * sheet.indexStrides[Result]);
      if (movesRuns) {
        moveRun(value, result, sheet.columns.extent, sheet.adds);
      } else {
        *result = (sheet.adds ? *result : 0.0F) + *value;
      }
    }
  return std::nullopt;
}

}  // namespace

void runLookup(const Computation& work, const Box& box, std::span<const View> views, const Dims& order, bool adds,
               const Origin& origin) {
  const int indexed = work.indexedDim;
  const Interval held = box.ranges[indexed];
  Nest nest(box, views);
  Box results = box;
  bool reachesEachOnce = views[Result].strides[indexed] == 0 && held.size() == work.extents[indexed];
  for (const int dim : order) {
    if (dim != indexed) nest.wrap(nest.levelOf(dim));
    if (views[Result].strides[dim] != 0) continue;
    results.ranges[dim] = {0, 1};
    reachesEachOnce &= dim == indexed || box.ranges[dim].size() == 1;
  }
  nest.lengthenSecondLevel();
  if (!adds && !reachesEachOnce) fillWithIdentity(results, views[Result], Combine::Sum);

  const Sheet sheet = {.columns = nest.level(0),
                       .rows = nest.level(1),
                       .extent = work.extents[indexed],
                       .held = held,
                       .indexStrides = nest.levelOf(indexed).strides,
                       .adds = adds || !reachesEachOnce};
  nest.run(2, [&](const Nest::Offsets& starts) {
    if (const std::optional<int64_t> stray = lookUp(sheet, starts))
      fail(Status::InvalidInput, "index {} is outside the {} rows of the table{}", *stray, sheet.extent,
           inModule(origin));
  });
}

}  // namespace waferloom
