#include "simulator/tiles/kernels.h"
#include "simulator/tiles/loop_nest.h"

namespace waferloom {

void runMap(const Computation& work, const Box& box, std::span<const View> views, RoutineFunction routine) {
  // A routine sums a row by itself before adding it to memory. Bounding rows bounds the rounding error of long sums.
  constexpr int64_t kLongestRow = 1 << 14;
  LoopNest<kMaxOperands> nest(box, views);
  const int rank = static_cast<int>(work.extents.size());
  if (rank > 0) nest.keep(nest.levelOf(rank - 1));
  for (int dim = rank - 2; dim >= 0; --dim) nest.wrap(nest.levelOf(dim), kLongestRow);

  RoutineCall call{.rows = nest.level(1).extent,
                   .columns = nest.level(0).extent,
                   .rowStrides = nest.level(1).strides,
                   .columnStrides = nest.level(0).strides};
  nest.run(2, [&](const auto& addresses) {
    call.starts = addresses;
    routine(&call);
  });
}

}  // namespace waferloom
