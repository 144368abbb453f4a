// Sums go in two stages, since the rounding error of one long chain of additions grows with its length. A routine sums
// along a row by itself before it adds that to memory; sums down the columns are staged here.
#include "simulator/tiles/kernels.h"
#include "simulator/tiles/loop_nest.h"

namespace waferloom {
namespace {

constexpr int64_t kLongestRow = 1 << 14;
constexpr int64_t kRowsPerStage = 32;

/// Calls the routine on a few rows at a time. The operands in `sums` add those up from zero, in rows of their own.
void runInStages(const RoutineCall& whole, std::span<const size_t> sums, RoutineFunction routine) {
  thread_local std::vector<float> staged;
  staged.resize(sums.size() * whole.columns);
  RoutineCall call = whole;
  for (int64_t row = 0; row < whole.rows; row += kRowsPerStage) {
    call.rows = std::min(kRowsPerStage, whole.rows - row);
    for (size_t i = 0; i < kMaxOperands; ++i) call.starts[i] = whole.starts[i] + row * whole.rowStrides[i];
    for (size_t i = 0; i < sums.size(); ++i) {
      call.starts[sums[i]] = addressOf(&staged[i * whole.columns]);
      call.columnStrides[sums[i]] = sizeof(float);
    }
    std::ranges::fill(staged, 0);
    routine(&call);
    for (const size_t operand : sums) {
      const float* stage = at<float>(call.starts[operand]);
      auto* total = at<float>(whole.starts[operand]);
      const int64_t step = whole.columnStrides[operand] / int64_t{sizeof(float)};
      for (int64_t column = 0; column < whole.columns; ++column) total[column * step] += stage[column];
    }
  }
}

}  // namespace

void runMap(const Computation& work, const Box& box, std::span<const View> views, const Dims& order,
            RoutineFunction routine) {
  LoopNest<kMaxOperands> nest(box, views);
  if (!order.empty()) nest.keep(nest.levelOf(order.front()));
  for (size_t depth = 1; depth < order.size(); ++depth) nest.wrap(nest.levelOf(order[depth]), kLongestRow);
  nest.lengthenSecondLevel();

  RoutineCall call{.rows = nest.level(1).extent,
                   .columns = nest.level(0).extent,
                   .rowStrides = nest.level(1).strides,
                   .columnStrides = nest.level(0).strides};
  std::array<size_t, kMaxOperands> columnSums;
  size_t count = 0;
  if (work.combine == Combine::Sum && call.rows >= kRowsPerStage / 4)
    for (size_t output = work.einsum.inputs.size(); output < views.size(); ++output)
      if (call.rowStrides[output] == 0 && call.columnStrides[output] != 0) columnSums[count++] = output;
  nest.run(2, [&](const auto& addresses) {
    call.starts = addresses;
    count == 0 ? routine(&call) : runInStages(call, std::span(columnSums).first(count), routine);
  });
}

}  // namespace waferloom
