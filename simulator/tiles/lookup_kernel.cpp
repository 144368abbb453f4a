#include "simulator/tiles/kernels.h"
#include "simulator/tiles/loop_nest.h"
#include "simulator/tiles/transfer.h"
#include "support/error.h"

namespace waferloom {
namespace {

/// A result always counts as a sum, which turns -0 into +0 whether or not there is anything to add to.
#ifdef __x86_64__
[[gnu::target_clones("avx2", "default")]]
#endif
void moveRun(const float* __restrict values, float* __restrict result, int64_t length, bool adds) {
  if (adds) {
    for (int64_t i = 0; i < length; ++i) result[i] += values[i];
  } else {
    for (int64_t i = 0; i < length; ++i) result[i] = 0.0F + values[i];
  }
}

}  // namespace

void runLookup(const Computation& work, const Box& box, std::span<const View> views, const Dims& order, bool adds,
               const Origin& origin) {
  enum Operand : unsigned char { Indices, Values, Result };
  constexpr int64_t kFloatBytes = sizeof(float);
  const int indexed = work.indexedDim;
  const Interval held = box.ranges[indexed];
  LoopNest<3> nest(box, views);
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
  adds |= !reachesEachOnce;

  const auto [length, strides] = nest.level(0);
  const auto [rows, rowStrides] = nest.level(1);
  const bool movesRuns = strides[Indices] == 0 && strides[Values] == kFloatBytes && strides[Result] == kFloatBytes;
  nest.run(2, [&](const auto& addresses) {
    for (int64_t row = 0; row < rows; ++row)
      for (int64_t i = 0; i < (movesRuns ? 1 : length); ++i) {
        const auto address = [&](Operand operand) {
          return addresses[operand] + row * rowStrides[operand] + i * strides[operand];
        };
        const int64_t index = *at<int64_t>(address(Indices));
        if (index < 0 || index >= work.extents[indexed])
          fail(Status::InvalidInput, "index {} is outside the {} rows of the table{}", index, work.extents[indexed],
               inModule(origin));
        if (index < held.begin || index >= held.end) continue;
        const auto* value = at<float>(address(Values) + (index - held.begin) * views[Values].strides[indexed]);
        auto* result = at<float>(address(Result) + (index - held.begin) * views[Result].strides[indexed]);
        if (movesRuns) {
          moveRun(value, result, length, adds);
        } else {
          *result = (adds ? *result : 0.0F) + *value;
        }
      }
  });
}

}  // namespace waferloom
