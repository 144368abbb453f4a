#include "passes/grid/conversions.h"

#include <algorithm>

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

}  // namespace

Layout restingLayout(const BufferType& produced, const std::optional<Layout>& firstUse) {
  Layout layout = produced.layout.value();
  if (!layout.partial()) return layout;
  if (const std::optional<Layout> direct = firstUse ? reduceStraightTo(produced, *firstUse) : std::nullopt)
    return *direct;
  // Otherwise take the least room: deal out every dimension that is still whole.
  for (AxisLayout& axis : layout.axes) {
    if (!axis.partial) continue;
    Dims dims = axis.dims;
    for (const int dim : allDims(produced.shape.size()))
      if (!layout.splits(dim)) dims.push_back(dim);
    axis = {.dims = dims, .spread = dims == axis.dims ? axis.spread : 1};
  }
  return layout;
}

bool worthKeeping(const BufferType& copy, int64_t kernelsApart, const CompileOptions& options) {
  return kernelsApart <= kKernelsToKeepACopy && copy.slotBytes() <= options.stagingBudgetBytes();
}

std::optional<Layout> stopoverFor(const BufferType& needed, const CompileOptions& options) {
  const Layout& wanted = needed.layout.value();
  if (wanted.axes[kX].isSplit() || needed.shape.empty()) return std::nullopt;
  const BufferType external = {.shape = needed.shape, .element = needed.element, .half = needed.half};
  BufferType stopover = external;
  stopover.layout = Layout{wanted.rectangle, {{{allDims(needed.shape.size())}, {}}}};
  const auto cycles = [&](const BufferType& from, const BufferType& to) { return movementCost(options.wafer, from, to).total(); };
  const bool pays = 2 * (cycles(external, stopover) + cycles(stopover, needed)) < cycles(external, needed);
  return pays && stopover.slotBytes() <= options.stagingBudgetBytes() ? stopover.layout : std::nullopt;
}

MovementKind conversionKind(const Shape& shape, const Layout& from, const Layout& to) {
  return to.covers(from, shape) ? MovementKind::Gather : MovementKind::Reshard;
}

}  // namespace waferloom
