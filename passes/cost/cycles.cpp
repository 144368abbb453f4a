#include "passes/cost/cycles.h"

#include <algorithm>
#include <cmath>

#include "support/arithmetic.h"

namespace waferloom {
namespace {

constexpr int64_t kWaveletBytes = 4;

double linkCycles(const Wafer& wafer, int64_t bytes) {
  return static_cast<double>(ceilDiv(bytes, kWaveletBytes)) * wafer.cyclesPerWavelet;
}

/// Up a ramp, through a PE and down a ramp.
double stageCycles(const Wafer& wafer) { return 2 * wafer.rampCycles + 1; }

/// For the first wavelet to cross a line of PEs.
double latencyCycles(const Wafer& wafer, double linePes) {
  return wafer.vectorSetupCycles + stageCycles(wafer) + (linePes - 1) * wafer.hopCycles;
}

/// Combining a tile from each PE of a line, by the faster of the chain and the two-phase pattern.
double lineReduceCycles(const Wafer& wafer, int64_t tileBytes, double linePes) {
  if (linePes <= 1) return 0;
  const double chain = linkCycles(wafer, tileBytes) + (linePes - 2) * stageCycles(wafer);
  const double twoPhase = 2 * linkCycles(wafer, tileBytes) + (2 * std::sqrt(linePes) - 3) * stageCycles(wafer);
  return latencyCycles(wafer, linePes) + std::min(chain, twoPhase);
}

/// The length of the lines in which PEs trade along an axis. Leading dimensions that stay split keep the lines short.
double tradingPes(const Shape& shape, int64_t axisPes, const AxisLayout& from, const AxisLayout& to) {
  int64_t lines = 1;
  for (size_t i = 0; i < std::min(from.dims.size(), to.dims.size()) && from.dims[i] == to.dims[i]; ++i)
    lines *= shape[from.dims[i]];
  return static_cast<double>(std::min(axisPes, std::max<int64_t>(2, ceilDiv(axisPes, lines))));
}

/// Each column has a port at its top, and the ports share the links to external memory.
double portCycles(const Wafer& wafer, const BufferType& onWafer, const Layout& layout) {
  const AxisLayout& x = layout.axes[kX];
  const AxisLayout& y = layout.axes[kY];
  const auto [width, height] = layout.rectangle.size;
  const int64_t columnBytes = onWafer.tensorBytes() / x.extent(onWafer.shape) * x.longestHeld(onWafer.shape, width);
  const double external = static_cast<double>(onWafer.tensorBytes()) / wafer.externalLinkBytesPerSecond * wafer.clockHz;
  const double column = y.partial ? lineReduceCycles(wafer, columnBytes, tradingPes(onWafer.shape, height, y, y)) : 0;
  const double rows =
      x.partial ? lineReduceCycles(wafer, onWafer.slotBytes(), tradingPes(onWafer.shape, width, x, x)) : 0;
  return rows + std::max({linkCycles(wafer, columnBytes), column, external}) +
         latencyCycles(wafer, static_cast<double>(layout.rectangle.end(kY)));
}

/// The whole tensor crosses the narrower rectangle's side.
double crossingCycles(const Wafer& wafer, const BufferType& destination, const Rectangle& from, const Rectangle& to) {
  int64_t distance = 0;
  for (const int axis : kAxes)
    distance += std::max(from.end(axis), to.end(axis)) - std::min(from.origin[axis], to.origin[axis]);
  const int64_t links = std::min(std::ranges::max(from.size), std::ranges::max(to.size));
  return linkCycles(wafer, std::max(destination.slotBytes(), destination.tensorBytes() / links)) +
         latencyCycles(wafer, static_cast<double>(distance));
}

double collectiveCycles(const Wafer& wafer, const BufferType& source, const BufferType& destination,
                        const Layout& fromLayout, const Layout& toLayout) {
  double cycles = 0;
  for (const int axis : kAxes) {
    const AxisLayout& from = fromLayout.axes[axis];
    const AxisLayout& to = toLayout.axes[axis];
    if (from.covers(to, source.shape)) continue;
    const double linePes = tradingPes(source.shape, fromLayout.rectangle.size[axis], from, to);
    const double receive = linkCycles(wafer, destination.slotBytes());
    if (from.partial) {
      // Each element is combined towards its owner. If several PEs want it, it then travels back along the line.
      const bool hasOneOwner = to.isSplit() && to.spread == 1;
      cycles += lineReduceCycles(wafer, source.slotBytes(), linePes);
      if (!hasOneOwner) cycles += receive + latencyCycles(wafer, linePes);
    } else {
      // When every PE sends to every other, a quarter of the line's data crosses the middle link each way.
      const double middleLink = linkCycles(wafer, source.slotBytes()) * linePes / 4;
      cycles += std::max(receive, middleLink) + latencyCycles(wafer, linePes);
    }
  }
  return cycles;
}

/// Split dimensions count as one only as far back, from the last, as each operand has all of them or none.
int64_t contiguousExtent(const Einsum& einsum, const Shape& extents, const Dims& split) {
  const std::vector<Dims> operands = einsum.subscripts();
  int64_t extent = 1;
  for (auto dim = split.rbegin(); dim != split.rend(); extent *= extents[*dim++]) {
    const auto differs = [&](const Dims& operand) {
      return contains(operand, *dim) != contains(operand, split.back());
    };
    if (std::ranges::any_of(operands, differs)) break;
  }
  return extent;
}

}  // namespace

double kernelCycles(const Wafer& wafer, const Computation& work, const Layout& placement) {
  Shape extents = work.extents;
  // A lookup visits one entry of its indexed dimension, and at worst all of them fall on one PE.
  if (work.kind == KernelKind::Lookup) extents[work.indexedDim] = 1;
  Shape tile = placement.tileExtents(extents);
  double points = 1;
  for (const int64_t extent : tile) points *= static_cast<double>(extent);
  // One vector instruction covers the tile's longest side.
  for (const int axis : kAxes)
    tile[axis] = std::min(tile[axis], contiguousExtent(work.einsum, extents, placement.axes[axis].dims));
  const double setupPerOp = points / static_cast<double>(std::ranges::max(tile)) * wafer.vectorSetupCycles;
  if (work.kind == KernelKind::Product) return setupPerOp + points / wafer.multiplyAddsPerCycle;

  int combinations = 0;
  for (size_t output = 0; output < work.einsum.outputs.size(); ++output) combinations += work.einsum.combines(output);
  const int simpleOps = std::max(1, work.ops.simple + combinations);
  return simpleOps * (setupPerOp + points / wafer.simpleOpsPerCycle) +
         work.ops.special * (setupPerOp + points / wafer.specialOpsPerCycle);
}

double movementCycles(const Wafer& wafer, const BufferType& source, const BufferType& destination) {
  if (!source.layout) return portCycles(wafer, destination, destination.layout.value());
  if (!destination.layout) return portCycles(wafer, source, *source.layout);
  if (source.layout->rectangle != destination.layout->rectangle)
    return crossingCycles(wafer, destination, source.layout->rectangle, destination.layout->rectangle);
  return collectiveCycles(wafer, source, destination, *source.layout, *destination.layout);
}

}  // namespace waferloom
