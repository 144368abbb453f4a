#include "simulator/joined/scratch_plan.h"

#include <algorithm>

#include "simulator/joined/address_plan.h"

namespace waferloom::joined {
namespace {

/// Tensors that follow each other in the same bytes.
struct Room {
  int64_t bytes;
  Interval life;
  std::vector<TensorId> tenants;
  int64_t offset = 0;
};

/// The dimensions of the iteration space as the operand stores them.
Dims storedDimsOf(const Dataflow& flow, const Operand& operand) {
  Dims dims;
  for (const int position : flow.tensors[operand.tensor].order) dims.push_back(operand.subscripts[position]);
  return dims;
}

/// Whether each point of the op would read only that element of `input` which it then writes.
bool canOverwrite(const Dataflow& flow, const Op& op, TensorId input, const Operand& output) {
  if (op.kind != Op::Kind::Map || !output.isOutput || output.combines) return false;
  if (byteSize(flow.tensors[input].element) != byteSize(flow.tensors[output.tensor].element)) return false;
  return std::ranges::all_of(op.operands, [&](const Operand& operand) {
    return operand.tensor != input || (!operand.isOutput && storedDimsOf(flow, operand) == storedDimsOf(flow, output));
  });
}

}  // namespace

ScratchPlan planScratch(const Dataflow& flow, std::span<const Interval> lives, const Group& group) {
  ScratchPlan plan;
  std::vector<Room> rooms;
  for (int64_t position = group.ops.begin; position < group.ops.end; ++position) {
    const Op& op = flow.ops[position];
    const size_t member = position - group.ops.begin;
    for (const Operand& operand : op.operands) {
      if (!isLocal(flow, lives, group, member, operand) || !plan.offsets.try_emplace(operand.tensor).second) continue;
      const auto vacated = std::ranges::find_if(rooms, [&](const Room& room) {
        return room.life.end == position + 1 && canOverwrite(flow, op, room.tenants.back(), operand);
      });
      if (vacated != rooms.end()) {
        vacated->life.end = lives[operand.tensor].end;
        vacated->tenants.push_back(operand.tensor);
        continue;
      }
      const int64_t elements = elementCount(extentsOf(group.pieceOf(op, member), operand.subscripts));
      rooms.push_back(
          {elements * byteSize(flow.tensors[operand.tensor].element), lives[operand.tensor], {operand.tensor}});
    }
  }
  AddressPlan addresses;
  for (Room& room : rooms) addresses.request(room.bytes, room.life, room.offset);
  plan.bytes = addresses.assign();
  for (const Room& room : rooms)
    for (const TensorId tenant : room.tenants) plan.offsets[tenant] = room.offset;
  return plan;
}

}  // namespace waferloom::joined
