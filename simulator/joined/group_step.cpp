#include "simulator/joined/group_step.h"

#include <oneapi/tbb/task_arena.h>

#include <ranges>

#include "simulator/host_pages.h"
#include "simulator/joined/scratch_plan.h"
#include "simulator/tiles/transfer.h"
#include "support/parallel_for.h"

namespace waferloom::joined {
namespace {

View denseView(const Tensor& tensor, const Shape& shape) {
  View view;
  for (int64_t stride = tensor.isIota ? 1 : byteSize(tensor.element); const int dim : tensor.order) {
    view.strides[dim] = stride;
    stride *= shape[dim];
  }
  return view;
}

template <typename Task>
void forEachTask(int64_t count, const Task& task) {
  if (count == 1) return task(0);
  parallelFor(count, task, Dealing::OneAtATime);
}

/// `box` of an iteration space, less the dimensions that the operand lacks.
Box within(const Operand& operand, const Box& box) {
  Box own = Box::whole({});
  for (const int dim : operand.subscripts) own.ranges[dim] = box.ranges[dim];
  return own;
}

/// Divides all of an operand, which is to be swept `times` times, among tasks.
template <typename Task>
void forEachShare(const Op& op, const Operand& operand, const Tensor& tensor, int64_t times, const Task& task) {
  constexpr int64_t kElementsPerShare = 1 << 16;
  const Box whole = within(operand, Box::whole(op.work.extents));
  if (tensor.order.empty()) return task(whole);
  const int dim = operand.subscripts[tensor.order.back()];
  const int64_t extent = op.work.extents[dim];
  const int64_t shares = std::clamp<int64_t>(whole.volume() * times / kElementsPerShare, 1, extent);
  forEachTask(shares, [&](int64_t share) {
    Box box = whole;
    box.ranges[dim] = {extent * share / shares, extent * (share + 1) / shares};
    task(box);
  });
}

}  // namespace

GroupStep::GroupStep(const Dataflow& flow, std::span<const Interval> lives, const Group& group,
                     std::span<const RoutineFunction> routines)
    : flow_(flow), group_(group) {
  const ScratchPlan scratch = planScratch(flow, lives, group);
  scratchBytes_ = scratch.bytes;
  for (const Op& op : std::span(flow.ops).subspan(group.ops.begin, group.ops.size())) {
    const size_t number = members_.size();
    Member& member = members_.emplace_back(&op);
    if (op.kind == Op::Kind::Map) member.routine = routines[op.routine];
    if (op.kind == Op::Kind::Product) member.packedInput = packedInputOf(flow, op);
    if (packsAhead(flow, group, number)) member.packedOffset = 0;
    for (const Operand& operand : op.operands) {
      const Tensor& tensor = flow.tensors[operand.tensor];
      Place& place = member.places.emplace_back(&operand);
      place.isLocal = isLocal(flow, lives, group, number, operand);
      const Shape stored = place.isLocal ? extentsOf(group.pieceOf(op, number), operand.subscripts) : tensor.shape;
      place.view = denseView(tensor, stored).under(operand.subscripts);
      if (place.isLocal) place.view.origin = scratch.offsets.at(operand.tensor);
      place.isSummed = operand.isOutput && !group.divides(operand, number);
      if (!place.isSummed) continue;
      const Shape shape = extentsOf(op.work.extents, operand.subscripts);
      place.partialView = denseView(tensor, shape).under(operand.subscripts);
      place.partialBytes = roundUp(elementCount(shape) * byteSize(tensor.element), kCacheLineBytes);
    }
  }
}

void GroupStep::requestRoom(AddressPlan& arena, Interval life) {
  for (size_t number = 0; number < members_.size(); ++number) {
    Member& member = members_[number];
    for (Place& place : member.places)
      if (place.isSummed && group_.lanes > 1)
        arena.request(place.partialBytes * (group_.lanes - 1), life, place.partialView.origin);
    if (!member.packedOffset) continue;
    const std::array views = {member.places[0].view, member.places[1].view, member.places[2].view};
    arena.request(packedBytes(boxOf(number, 0, 0), views, member.packedInput), life, *member.packedOffset);
  }
}

std::vector<TensorId> GroupStep::sharedTensors() const {
  std::vector<TensorId> tensors;
  for (const Member& member : members_)
    for (const Place& place : member.places)
      if (!place.isLocal) tensors.push_back(place.operand->tensor);
  return tensors;
}

View GroupStep::viewOf(const Place& place, const Memory& memory, int64_t lane) {
  if (place.isSummed && lane > 0)
    return {memory.arena + place.partialView.origin + (lane - 1) * place.partialBytes, place.partialView.strides};
  View view = {memory.addresses[place.operand->tensor], place.view.strides};
  for (const auto& [dim, first, step, depth] : place.operand->shifts)
    view.origin +=
        (first + (depth > 0 ? step * memory.rounds[depth - 1] : 0)) * view.strides[place.operand->subscripts[dim]];
  return view;
}

GroupStep::Views GroupStep::viewsOf(const Member& member, const Box& box, const Memory& memory, int64_t lane) {
  const int64_t scratch = memory.scratch + tbb::this_task_arena::current_thread_index() * memory.scratchBytes;
  Views views;
  for (size_t i = 0; const Place& place : member.places) {
    View& view = views[i++] = place.isLocal ? place.view : viewOf(place, memory, lane);
    if (!place.isLocal) continue;
    view.origin += scratch;
    for (const int dim : place.operand->subscripts) view.origin -= box.ranges[dim].begin * view.strides[dim];
  }
  return views;
}

Box GroupStep::boxOf(size_t member, int64_t freePiece, int64_t summedPiece) const {
  Box box = Box::whole(members_[member].op->work.extents);
  for (const Cut& cut : group_.cuts | std::views::reverse) {
    int64_t& piece = cut.isSummed ? summedPiece : freePiece;
    const int64_t begin = piece % cut.pieces() * cut.length;
    box.ranges[cut.dims[member]] = {begin, std::min(begin + cut.length, cut.extent)};
    piece /= cut.pieces();
  }
  return box;
}

void GroupStep::run(const Memory& memory) const {
  for (size_t number = 0; number < members_.size(); ++number) {
    if (members_[number].packedOffset) packAhead(number, memory);
    for (const Place& place : members_[number].places)
      if (place.isSummed) clearSummed(members_[number], place, memory);
  }
  const int64_t summedPieces = group_.summedPieces();
  forEachTask(group_.tasks(), [&](int64_t task) {
    const int64_t lane = task % group_.lanes;
    for (int64_t piece = summedPieces * lane / group_.lanes; piece < summedPieces * (lane + 1) / group_.lanes; ++piece)
      for (size_t number = 0; number < members_.size(); ++number)
        runPiece(members_[number], boxOf(number, task / group_.lanes, piece), memory, lane);
  });
  for (const Member& member : members_)
    for (const Place& place : member.places)
      if (place.isSummed && group_.lanes > 1) combineLanes(member, place, memory);
}

void GroupStep::packAhead(size_t member, const Memory& memory) const {
  const Member& product = members_[member];
  const Box box = boxOf(member, 0, 0);
  const Views views = viewsOf(product, box, memory, 0);
  packProduct(box, std::span(views).first(3), product.packedInput, at<float>(memory.arena + *product.packedOffset));
}

void GroupStep::clearSummed(const Member& member, const Place& place, const Memory& memory) const {
  const int64_t firstLane = place.operand->adds ? 1 : 0;
  if (firstLane == group_.lanes) return;
  forEachShare(*member.op, *place.operand, flow_.tensors[place.operand->tensor], group_.lanes, [&](const Box& box) {
    for (int64_t lane = firstLane; lane < group_.lanes; ++lane)
      fillWithIdentity(box, viewOf(place, memory, lane), member.op->work.combine);
  });
}

void GroupStep::combineLanes(const Member& member, const Place& place, const Memory& memory) const {
  forEachShare(*member.op, *place.operand, flow_.tensors[place.operand->tensor], group_.lanes, [&](const Box& box) {
    for (int64_t lane = 1; lane < group_.lanes; ++lane)
      combineInto(box, viewOf(place, memory, lane), viewOf(place, memory, 0), member.op->work.combine);
  });
}

void GroupStep::runPiece(const Member& member, const Box& box, const Memory& memory, int64_t lane) const {
  const Op& op = *member.op;
  const Views allViews = viewsOf(member, box, memory, lane);
  const std::span views = std::span(allViews).first(member.places.size());
  const auto goesOn = [](const Place& output) { return output.isSummed || output.operand->adds; };
  const bool adds = goesOn(member.places.back());
  switch (op.kind) {
    case Op::Kind::Map:
      for (size_t i = 0; i < views.size(); ++i)
        if (op.operands[i].combines && !goesOn(member.places[i]))
          fillWithIdentity(within(op.operands[i], box), views[i], op.work.combine);
      runMap(op.work, box, views, op.order, member.routine);
      break;
    case Op::Kind::Product:
      runProduct(box, views,
                 {.adds = adds,
                  .packedInput = member.packedInput,
                  .packed = member.packedOffset ? at<float>(memory.arena + *member.packedOffset) : nullptr});
      break;
    case Op::Kind::Lookup:
      runLookup(op.work, box, views, op.order, adds, *op.origin);
      break;
    case Op::Kind::Copy:
      adds ? combineInto(box, views[0], views[1], Combine::Sum)
           : copy(box, views[0], views[1], flow_.tensors[op.operands[0].tensor].element);
      break;
    case Op::Kind::BeginRepeat:
    case Op::Kind::EndRepeat:
      break;
  }
}

}  // namespace waferloom::joined
