#include "passes/cost/cycles.h"

#include <algorithm>
#include <cmath>

#include "ir/program/timing.h"

namespace waferloom {
namespace {

/// One end of a movement along one axis.
struct AxisEnd {
  const AxisLayout& along;
  Interval positions;
  /// Of the flattened range: its length, and the most that one PE holds.
  double extent;
  double longest;

  AxisEnd(const Layout& layout, const Shape& shape, int axis)
      : along(layout.axes[axis]),
        positions{layout.rectangle.origin[axis], layout.rectangle.end(axis)},
        extent(static_cast<double>(along.extent(shape))),
        longest(static_cast<double>(along.longestHeld(shape, positions.size()))) {}

  double pes() const { return static_cast<double>(positions.size()); }
  /// The part of the tensor that the fullest position holds.
  double share() const { return longest / extent; }
  double units() const { return extent * static_cast<double>(along.spread); }
  /// Whether groups of PEs that hold one of `parts` equal parts have no PE in common.
  bool dividesInto(double parts) const {
    return std::fmod(pes(), parts) == 0 || std::fmod(parts, pes()) == 0 || units() <= pes();
  }
};

double lineReduceCycles(const Wafer& wafer, const AxisEnd& end, double waveletsAcross,
                        std::optional<ReduceAlgorithm> algorithm) {
  const double holdingPes = end.along.isSplit() ? std::min(end.pes(), end.units()) : end.pes();
  const bool isAligned = end.dividesInto(end.extent);
  const double perIndex = holdingPes / end.extent;
  // A PE between two indices takes part in the reduce of each, one after the other.
  const double rounds = isAligned ? 1 : 2;
  const double members = std::ceil(isAligned ? perIndex : std::max(2.0, perIndex + 0.5));
  const ReduceLine line = {.members = static_cast<int64_t>(members),
                           .wavelets = static_cast<int64_t>(std::ceil(waveletsAcross / end.extent)),
                           .hopsApart = end.pes() / holdingPes};
  return rounds * reduceCycles(wafer, line, algorithm ? *algorithm : cheapestReduce(wafer, line));
}

/// What an exchange asks of one axis.
struct Travel {
  /// The part of the tensor that passes the busiest router, over and above the split of the other axis.
  double share = 0;
  double hops = 0;
  /// Senders that take the line one after another.
  double turns = 1;
  double hopsApart = 1;
};

Travel travelAlong(const Shape& shape, const AxisEnd& from, const AxisEnd& to) {
  const bool isReduced = from.along.partial.has_value();
  if (from.positions != to.positions) {
    // Everything that is wanted crosses the gap between the rectangles.
    const double hops = static_cast<double>(
        std::max({to.positions.end - 1 - from.positions.begin, from.positions.end - 1 - to.positions.begin}));
    return {1, hops, from.along.isSplit() ? from.pes() : 1};
  }
  if (from.pes() == 1 || from.along.covers(to.along, shape)) return {to.share()};

  // Leading dimensions that stay split keep the lines short.
  const Dims& before = from.along.dims;
  const Dims& after = to.along.dims;
  const auto kept = std::ranges::mismatch(before, after).in1;
  const auto lines = static_cast<double>(elementCount(extentsOf(shape, {before.begin(), kept})));
  const bool keepsOrder = kept == before.end() || kept - before.begin() == std::ssize(after);
  const bool isAligned = from.dividesInto(lines) && to.dividesInto(lines);
  const double linePes = std::min(from.pes(), std::max(from.pes() / lines + (isAligned ? 0 : 1), 1.0));
  const double senders = std::clamp(from.extent / lines, 1.0, linePes);
  if (!isReduced && keepsOrder && linePes <= 1) return {to.share()};
  // Lines that share a PE take turns too. Where the order stays, that PE's share already counts both.
  const double rounds = isAligned ? 1 : 2;
  const double share = keepsOrder ? std::max(from.share(), to.share()) : std::max(rounds / lines, from.share());
  return {std::min(1.0, share), rounds * (linePes - 1), rounds * senders, linePes / senders};
}

/// For wavelets that take a line in `turns`, each from a sender `hopsApart` beyond the last. The router of the next
/// sender has to see the last wavelet go by, and to switch.
double lineCycles(const Wafer& wafer, double wavelets, double turns, double hopsApart) {
  const double turn = std::floor((wavelets / turns - 1) * wafer.cyclesPerWavelet) + 2 + hopsApart * wafer.hopCycles;
  return std::max(wavelets * wafer.cyclesPerWavelet, (turns - 1) * turn + wavelets / turns * wafer.cyclesPerWavelet);
}

/// Each column has a port at its top. Rows that hold different parts take turns at it.
void addPortCost(MovementCost& cost, const Wafer& wafer, const Layout& layout, const AxisEnd& x, double tensorWavelets,
                 int64_t ports) {
  cost.flightCycles = static_cast<double>(layout.rectangle.end(kY)) * wafer.hopCycles;
  cost.exchangeCycles += tensorWavelets * x.share() * portCyclesPerWavelet(wafer, ports);
}

void addCollectiveCost(MovementCost& cost, const Wafer& wafer, const Shape& shape, double tensorWavelets,
                       const Layout& from, const Layout& to) {
  const AxisEnd fromX(from, shape, kX);
  const AxisEnd fromY(from, shape, kY);
  const AxisEnd toX(to, shape, kX);
  const AxisEnd toY(to, shape, kY);
  const Travel x = travelAlong(shape, fromX, toX);
  const Travel y = travelAlong(shape, fromY, toY);
  // Rows move what their sources hold and someone wants from them, and columns what their destinations want.
  const double rowWavelets = tensorWavelets * x.share * (y.hops > 0 ? fromY.share() : y.share);
  const double columnWavelets = tensorWavelets * y.share * toX.share();
  const double alongRows = lineCycles(wafer, rowWavelets, x.turns, x.hopsApart);
  const double alongColumns = lineCycles(wafer, columnWavelets, y.turns, y.hopsApart);
  cost.flightCycles = (x.hops + y.hops) * wafer.hopCycles;
  if (x.hops == 0 || y.hops == 0 || y.turns == 1) {
    cost.exchangeCycles += std::max(alongRows, alongColumns);
    return;
  }
  cost.exchangeCycles += stageCycles(wafer);
  if (!toX.along.isSplit()) {
    // Every column wants all of a row, so the rows go one after another.
    cost.exchangeCycles += std::max(alongColumns + alongRows, y.turns * alongRows);
    return;
  }
  if (!fromY.along.isSplit() || !toY.along.isSplit() || fromY.along.dims.front() != toX.along.dims.front()) {
    cost.exchangeCycles += alongRows + alongColumns;
    return;
  }
  // A transpose: each row has columns of its own, so both work at once. Its senders queue up behind each other, and the
  // relay's ramps also take what that PE sends and receives itself.
  const double senders = x.turns * std::max({1.0, y.turns / x.turns, std::min(toX.pes(), toX.extent) / y.turns});
  const double busiest = lineCycles(wafer, std::max(rowWavelets, columnWavelets), senders, 0);
  cost.exchangeCycles += busiest * (1 + std::min(fromX.share(), fromY.share()));
  cost.flightCycles = std::max(x.hops, y.hops) * wafer.hopCycles;
}

}  // namespace

double kernelCycles(const Wafer& wafer, const Computation& work, const Layout& placement) {
  const Shape tile = placement.tileExtents(work.extents);
  return callCycles(wafer, work, placement, tile, elementCount(tile));
}

double leastKernelCycles(const Wafer& wafer, const Computation& work, const Layout& placement) {
  // Each index of a lookup visits one entry.
  const double unvisited = work.kind == KernelKind::Lookup ? static_cast<double>(work.extents[work.indexedDim]) : 1;
  const double points = uncheckedElementCount(work.extents) / std::max(1.0, unvisited);
  return points * pointCycles(wafer, work) / static_cast<double>(placement.rectangle.peCount());
}

double waveletsPerElement(const BufferType& type) {
  return type.half ? 0.5 : static_cast<double>(ceilDiv(byteSize(type.element), kWaveletBytes));
}

int64_t tileWavelets(const BufferType& type) {
  return static_cast<int64_t>(std::ceil(static_cast<double>(type.slotElements()) * waveletsPerElement(type)));
}

MovementCost movementCost(const Wafer& wafer, const BufferType& source, const BufferType& destination,
                          std::optional<ReduceAlgorithm> algorithm, double density, std::optional<int64_t> ports) {
  const Shape& shape = source.shape;
  const double wavelets = static_cast<double>(elementCount(shape)) * waveletsPerElement(destination) * density;
  const Layout& from = source.layout ? *source.layout : destination.layout.value();
  const std::array ends = {AxisEnd(from, shape, kX), AxisEnd(from, shape, kY)};
  MovementCost cost;
  for (const int axis : kAxes)
    if (source.layout && from.axes[axis].partial)
      cost.reduceCycles += lineReduceCycles(wafer, ends[axis], wavelets * ends[1 - axis].share(), algorithm);
  cost.exchangeCycles = wafer.fabricSetupCycles + stageCycles(wafer);
  if (source.layout && destination.layout) {
    addCollectiveCost(cost, wafer, shape, wavelets, from, *destination.layout);
  } else {
    addPortCost(cost, wafer, from, ends[kX], wavelets, ports.value_or(from.rectangle.size[kX]));
  }
  // A sender that also receives sets that up second.
  cost.flightCycles = std::max(cost.flightCycles, wafer.fabricSetupCycles - stageCycles(wafer));
  return cost;
}

}  // namespace waferloom
