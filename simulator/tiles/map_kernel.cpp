#include "simulator/tiles/kernels.h"
#include "simulator/tiles/loop_nest.h"

namespace waferloom {

void runMap(const Box& box, std::span<const View> views, const Dims& order, RoutineFunction routine) {
  // A routine sums a row by itself before adding it to memory. Bounding rows bounds the rounding error of long sums.
  constexpr int64_t kLongestRow = 1 << 14;
  LoopNest<kMaxOperands> nest(box, views);
  if (!order.empty()) nest.keep(nest.levelOf(order.front()));
  for (size_t depth = 1; depth < order.size(); ++depth) nest.wrap(nest.levelOf(order[depth]), kLongestRow);
  nest.lengthenSecondLevel();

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
