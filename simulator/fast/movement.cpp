#include "simulator/fast/movement.h"

#include "simulator/tiles/transfer.h"

namespace waferloom {

MovementStep::MovementStep(const Program& program, const Movement& movement, const Tiling& tasks, bool mayShare)
    : movement_(movement), tasks_(tasks), element_(program.buffers[movement.source].type.element), mayShare_(mayShare) {
  const std::optional<Layout>& from = program.buffers[movement.source].type.layout;
  const std::optional<Layout>& to = program.buffers[movement.destination].type.layout;
  isOnOneRectangle_ = from && to && from->rectangle == to->rectangle;
  leavesTheWafer_ = !to;
}

/// Of replicas, a block reads the one in its own row or column.
Interval MovementStep::contributingBands(const Tiling& source, int axis, const BlockIndex& task) const {
  const AxisLayout& along = source.layout().axes[axis];
  if (along.isSplit() || along.partial) return {0, std::ssize(source.bands(axis))};
  const int64_t nearest = isOnOneRectangle_ ? task[axis] : 0;
  return {nearest, nearest + 1};
}

std::optional<BlockIndex> MovementStep::blockThatHoldsAll(const Tiling& source, const BlockIndex& task,
                                                          const Box& clip) const {
  for (const int axis : kAxes)
    if (source.layout().axes[axis].partial && source.bands(axis).size() > 1) return std::nullopt;
  const BlockIndex own = isOnOneRectangle_ ? task : BlockIndex{0, 0};
  int64_t missing = 0;
  tasks_.forEachBox(task, clip, [&](const Box& needed) {
    missing += needed.volume();
    source.forEachBox(own, needed, [&](const Box& held) { missing -= held.volume(); });
  });
  return missing == 0 ? std::optional(own) : std::nullopt;
}

void MovementStep::deliver(TileStore& store, const BlockIndex& task, const Box& clip, int64_t slice) const {
  if (tasks_.elementCount(task) == 0) return;
  const TileStore::Place from = store.placeOf(movement_.source);
  const TileStore::Place to = store.placeOf(movement_.destination);
  const Tiling& source = store.tilingOf(from.buffer);
  if (const std::optional<BlockIndex> holder = mayShare_ ? blockThatHoldsAll(source, task, clip) : std::nullopt) {
    store.share(movement_.source, *holder, movement_.destination, task);
    return;
  }

  const View destination = destinationOf(store, task, slice);
  const std::optional<Combine> combine = movement_.add ? Combine::Sum : source.layout().partial();
  const auto forEachContribution = [&](int axis, const Box& wanted, const auto& visit) {
    const AxisLayout& along = source.layout().axes[axis];
    const Interval bands = contributingBands(source, axis, task);
    for (int64_t index = bands.begin; index < bands.end; ++index) {
      const Tiling::Band& band = source.bands(axis)[index];
      for (const Box& held : along.isSplit() && !along.partial ? band.ownBoxes : band.boxes)
        if (held.meets(wanted)) visit(index, held & wanted);
    }
  };
  tasks_.forEachBox(task, clip.movedBy(to.offsets), [&](const Box& inDestination) {
    const Box wanted = inDestination.movedBy(to.offsets, -1);
    if (combine && !movement_.add) fillWithIdentity(wanted, destination, *combine);
    forEachContribution(kY, wanted.movedBy(from.offsets), [&](int64_t y, const Box& rows) {
      forEachContribution(kX, rows, [&](int64_t x, const Box& inSource) {
        const Box piece = inSource.movedBy(from.offsets, -1);
        const View held = store.read(movement_.source, {x, y}, slice);
        combine ? combineInto(piece, held, destination, *combine) : copy(piece, held, destination, element_);
      });
    });
  });
}

View MovementStep::destinationOf(TileStore& store, const BlockIndex& task, int64_t slice) const {
  const auto [whole, offsets] = store.placeOf(movement_.destination);
  if (whole != movement_.destination) return store.amend(whole, task).from(offsets);
  return store.write(whole, leavesTheWafer_ ? BlockIndex{0, 0} : task, slice);
}

void MovementStep::poisonDestination(TileStore& store, const BlockIndex& task, const Box& clip, int64_t slice) const {
  if (leavesTheWafer_) return;
  const View destination = destinationOf(store, task, slice);
  const Offsets offsets = store.placeOf(movement_.destination).offsets;
  tasks_.forEachBox(task, clip.movedBy(offsets),
                    [&](const Box& box) { poison(box.movedBy(offsets, -1), destination, element_); });
}

}  // namespace waferloom
