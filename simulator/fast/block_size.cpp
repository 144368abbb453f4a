#include "simulator/fast/block_size.h"

#include <algorithm>
#include <bit>

#include "support/arithmetic.h"

namespace waferloom {

GridSize defaultBlockSize(const Program& program) {
  // Every block reads all of a weight and adds up its own gradient of it, which takes this many rows to amortise.
  constexpr int64_t kRowsPerBlock = 128;
  constexpr int64_t kMultiplyAddsPerBlock = 1 << 20;
  constexpr int64_t kMostBlocks = 64;
  int64_t multiplyAdds = 0;
  int64_t rows = 0;
  GridSize size = program.footprint().value_or(Rectangle()).size;
  walk(program.body, [&](const Instruction& instruction) {
    const auto* kernel = std::get_if<Kernel>(&instruction.action);
    if (kernel == nullptr || !kernel->placement || kernel->computation.kind != KernelKind::Product) return;
    const Shape& extents = kernel->computation.extents;
    if (elementCount(extents) <= multiplyAdds) return;
    multiplyAdds = elementCount(extents);
    rows = kernel->placement->axes[kY].extent(extents);
    size[kY] = kernel->placement->rectangle.size[kY];
  });
  const int64_t busyBlocks = std::min({rows / kRowsPerBlock, multiplyAdds / kMultiplyAddsPerBlock, kMostBlocks});
  const auto blocks = static_cast<int64_t>(std::bit_floor<uint64_t>(std::max<int64_t>(1, busyBlocks)));
  return {size[kX], ceilDiv(size[kY], blocks)};
}

}  // namespace waferloom
