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
  const ReduceLine line = {.members = static_cast<int64_t>(isAligned ? std::ceil(perIndex) : std::ceil(perIndex + 0.5)),
                           .wavelets = static_cast<int64_t>(std::ceil(waveletsAcross / end.extent)),
                           .hopsApart = end.pes() / holdingPes};
  if (isAligned) return reduceCycles(wafer, line, algorithm.value_or(cheapestReduce(wafer, line)));
  // A PE between two indices takes part in the reduce of each, one after the other.
  ReduceLine shared = line;
  shared.members = std::max<int64_t>(2, line.members);
  return 2 * reduceCycles(wafer, shared, algorithm.value_or(cheapestReduce(wafer, shared)));
}

/// What an exchange asks of one axis.
struct Travel {
  /// The part of the tensor that passes the busiest router, over and above the split of the other axis.
  double share = 0;
  double hops = 0;
  /// Senders that take the line one after another.
  double turns = 1;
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
  const double lineShare = keepsOrder ? std::max(from.share(), to.share()) : std::max(1 / lines, from.share());
  // Lines that share a PE take turns too.
  const double rounds = isAligned ? 1 : 2;
  if (!isReduced && keepsOrder && linePes <= 1) return {to.share()};
  return {std::min(1.0, rounds * lineShare), rounds * (linePes - 1), rounds * senders};
}

double flightCycles(const Wafer& wafer, double hops) {
  return wafer.fabricSetupCycles + stageCycles(wafer) + hops * wafer.hopCycles;
}

/// Each column has a port at its top. Rows that hold different parts take turns at it.
double portCycles(const Wafer& wafer, const Layout& layout, const AxisEnd& x, double tensorWavelets) {
  return flightCycles(wafer, static_cast<double>(layout.rectangle.end(kY))) +
         tensorWavelets * x.share() * portCyclesPerWavelet(wafer, layout.rectangle.size[kX]);
}

double collectiveCycles(const Wafer& wafer, const Shape& shape, double tensorWavelets, const Layout& from,
                        const Layout& to) {
  const AxisEnd fromY(from, shape, kY);
  const AxisEnd toX(to, shape, kX);
  const Travel x = travelAlong(shape, AxisEnd(from, shape, kX), toX);
  const Travel y = travelAlong(shape, fromY, AxisEnd(to, shape, kY));
  // Rows move what their sources hold, and columns what their destinations want.
  const double alongRows = x.hops > 0 ? x.share * fromY.share() : 0;
  const double alongColumns = y.hops > 0 ? y.share * toX.share() : 0;
  const double longer = std::max({alongRows, alongColumns, x.share * y.share * (x.hops + y.hops == 0)});
  const bool isRelayed = x.hops > 0 && y.hops > 0 && y.turns > 1;
  const bool isTranspose = fromY.along.isSplit() && fromY.along.dims == toX.along.dims;
  const double wavelets = tensorWavelets * (isRelayed && !isTranspose ? alongRows + alongColumns : longer);
  return flightCycles(wafer, x.hops + y.hops) + (isRelayed ? stageCycles(wafer) : 0) + wavelets * wafer.cyclesPerWavelet;
}

int64_t waveletsPerElement(ElementType element) { return ceilDiv(byteSize(element), kWaveletBytes); }

}  // namespace

double kernelCycles(const Wafer& wafer, const Computation& work, const Layout& placement) {
  const Shape tile = placement.tileExtents(work.extents);
  return callCycles(wafer, work, placement, tile, elementCount(tile));
}

int64_t tileWavelets(const BufferType& type) {
  return type.slotBytes() / byteSize(type.element) * waveletsPerElement(type.element);
}

MovementCost movementCost(const Wafer& wafer, const BufferType& source, const BufferType& destination,
                          std::optional<ReduceAlgorithm> algorithm) {
  const Shape& shape = source.shape;
  const auto wavelets = static_cast<double>(elementCount(shape) * waveletsPerElement(source.element));
  const Layout& from = source.layout ? *source.layout : destination.layout.value();
  const std::array ends = {AxisEnd(from, shape, kX), AxisEnd(from, shape, kY)};
  MovementCost cost;
  for (const int axis : kAxes)
    if (source.layout && from.axes[axis].partial)
      cost.reduceCycles += lineReduceCycles(wafer, ends[axis], wavelets * ends[1 - axis].share(), algorithm);
  cost.exchangeCycles = source.layout && destination.layout
                            ? collectiveCycles(wafer, shape, wavelets, from, *destination.layout)
                            : portCycles(wafer, from, ends[kX], wavelets);
  return cost;
}

}  // namespace waferloom
