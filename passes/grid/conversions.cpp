#include "passes/grid/conversions.h"

#include "passes/cost/cycles.h"

namespace waferloom {
namespace {

/// Up to this size a tile may rest replicated, which saves a second collective. Row statistics are the usual case.
constexpr int64_t kSmallTileBytes = 1024;
constexpr int64_t kKernelsToKeepACopy = 4;

std::optional<Layout> reduceStraightTo(const BufferType& produced, const Layout& wanted) {
  BufferType resting = produced;
  Layout& layout = resting.layout.value();
  bool replicates = false;
  for (const int axis : kAxes) {
    if (!layout.axes[axis].partial) continue;
    layout.axes[axis] = wanted.axes[axis];
    replicates |= !wanted.axes[axis].isSplit() || wanted.axes[axis].spread > 1;
  }
  const bool splitsTwice = without(layout.axes[kX].dims, layout.axes[kY].dims) != layout.axes[kX].dims;
  if (splitsTwice || (replicates && resting.slotBytes() > kSmallTileBytes)) return std::nullopt;
  return layout;
}

/// Splits along `axis` every dimension that is still whole, so that the PEs there hold neither copies nor terms.
void dealOutRest(Layout& layout, int axis, size_t rank) {
  AxisLayout& along = layout.axes[axis];
  Dims dims = along.dims;
  for (const int dim : allDims(rank))
    if (!layout.splits(dim)) dims.push_back(dim);
  along = {.dims = dims, .spread = dims == along.dims ? along.spread : 1};
}

BufferType laidOut(BufferType type, const std::optional<Layout>& layout) {
  type.layout = layout;
  return type;
}

double cyclesByWayOf(const std::optional<Layout>& stopover, const BufferType& needed, const Wafer& wafer) {
  const double first =
      stopover ? movementCost(wafer, laidOut(needed, std::nullopt), laidOut(needed, stopover)).total() : 0;
  return first + movementCost(wafer, laidOut(needed, stopover), needed).total();
}

}  // namespace

Layout restingLayout(const BufferType& produced, const std::optional<Layout>& firstUse) {
  Layout layout = produced.layout.value();
  if (!layout.partial()) return layout;
  if (const std::optional<Layout> direct = firstUse ? reduceStraightTo(produced, *firstUse) : std::nullopt)
    return *direct;
  // Otherwise take the least room.
  for (const int axis : kAxes)
    if (layout.axes[axis].partial) dealOutRest(layout, axis, produced.shape.size());
  return layout;
}

Layout landingLayout(const BufferType& firstUse) {
  Layout layout = firstUse.layout.value();
  for (const int axis : kAxes)
    if (!layout.axes[axis].isSplit() || layout.axes[axis].spread > 1) dealOutRest(layout, axis, firstUse.shape.size());
  return layout;
}

bool worthKeeping(const BufferType& copy, int64_t kernelsApart, const CompileOptions& options) {
  return kernelsApart <= kKernelsToKeepACopy && copy.slotBytes() <= options.stagingBudgetBytes();
}

std::optional<Layout> stopoverFor(const BufferType& needed, const CompileOptions& options) {
  const Layout& wanted = needed.layout.value();
  if (wanted.axes[kX].isSplit() || needed.shape.empty()) return std::nullopt;
  const Layout stopover = {wanted.rectangle, {{{allDims(needed.shape.size())}, {}}}};
  const bool pays =
      2 * cyclesByWayOf(stopover, needed, options.wafer) < cyclesByWayOf(std::nullopt, needed, options.wafer);
  return pays && laidOut(needed, stopover).slotBytes() <= options.stagingBudgetBytes() ? std::optional(stopover)
                                                                                       : std::nullopt;
}

double streamCycles(const BufferType& needed, const CompileOptions& options) {
  return cyclesByWayOf(stopoverFor(needed, options), needed, options.wafer);
}

MovementKind conversionKind(const Shape& shape, const Layout& from, const Layout& to) {
  return to.covers(from, shape) ? MovementKind::Gather : MovementKind::Reshard;
}

}  // namespace waferloom
