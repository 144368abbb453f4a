#include "simulator/tiles/kernels.h"
#include "simulator/tiles/loop_nest.h"
#include "support/error.h"

namespace waferloom {

void runLookup(const Computation& work, const Box& box, std::span<const View> views, const Origin& origin) {
  enum Operand : unsigned char { Indices, Values, Result };
  const int indexed = work.indexedDim;
  const Interval held = box.ranges[indexed];
  LoopNest<3> nest(box, views);
  for (int dim = kMaxRank - 1; dim >= 0; --dim)
    if (dim != indexed) nest.wrap(nest.levelOf(dim));

  const auto [length, strides] = nest.level(0);
  nest.run(1, [&](const auto& addresses) {
    for (int64_t i = 0; i < length; ++i) {
      const int64_t index = *at<int64_t>(addresses[Indices] + i * strides[Indices]);
      if (index < 0 || index >= work.extents[indexed])
        fail(Status::InvalidInput, "index {} is outside the {} rows of the table{}", index, work.extents[indexed],
             inModule(origin));
      if (index < held.begin || index >= held.end) continue;
      const auto element = [&](Operand operand) {
        return at<float>(addresses[operand] + i * strides[operand] +
                         (index - held.begin) * views[operand].strides[indexed]);
      };
      *element(Result) += *element(Values);
    }
  });
}

}  // namespace waferloom
