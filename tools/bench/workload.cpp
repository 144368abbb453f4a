#include "tools/bench/workload.h"

#include <cmath>

#include "passes/cost/cycles.h"
#include "passes/cost/estimate.h"
#include "passes/pe/lowering.h"
#include "support/random.h"

namespace waferloom::bench {

BufferId Workload::add(const std::string& name, const BufferType& type) {
  Buffer buffer = {type.layout ? Storage::Sram : Storage::External, type, name, {}, {.index = opCount_++}};
  if (type.layout) buffer.address = grid.peakSramBytes();
  grid.buffers.push_back(std::move(buffer));
  return static_cast<BufferId>(grid.buffers.size() - 1);
}

Instruction Workload::number(decltype(Instruction::action) action) {
  return {std::move(action), {.index = opCount_++}};
}

void Workload::compileAsItIs(const Wafer& wafer, std::optional<ReduceAlgorithm> reduces) {
  lower = [wafer, reduces](const Program& program) { return pe::lower(program, wafer, reduces); };
  estimatedCycles = estimate(grid, wafer, {.algorithm = reduces}).cycles;
}

Layout layoutOn(const GridSize& size, AxisLayout x, AxisLayout y) {
  return {{.size = size}, {std::move(x), std::move(y)}};
}

double arithmeticBound(const Program& program, const Wafer& wafer) {
  Wafer ideal = wafer;
  ideal.vectorSetupCycles = 0;
  double cycles = 0;
  walk(program.body, [&](const Instruction& instruction) {
    if (const auto* kernel = std::get_if<Kernel>(&instruction.action))
      cycles += kernelCycles(ideal, kernel->computation, Layout());
  });
  return cycles / static_cast<double>(program.footprint().value_or(Rectangle()).peCount());
}

std::vector<float> randomValues(const std::string& name, int64_t count, Grain grain) {
  const uint64_t key = random::keyFor(0, name);
  std::vector<float> values(count);
  constexpr uint64_t kStepsPerEighth = 1 << 18;
  const uint64_t mask = (16 * kStepsPerEighth - 1) & ~(grain == Grain::Coarse ? kStepsPerEighth - 1 : 0);
  for (int64_t i = 0; i < count; ++i) {
    const uint64_t bits = random::bits(key, i);
    const float size =
        static_cast<float>(static_cast<int32_t>((bits & mask) + kStepsPerEighth)) / (8 * kStepsPerEighth);
    values[i] = std::copysign(size, static_cast<float>(static_cast<int32_t>(bits >> 32U)));
  }
  return values;
}

}  // namespace waferloom::bench
