#include "simulator/joined/group.h"

#include <algorithm>

#include "simulator/tiles/kernels.h"

namespace waferloom::joined {

int64_t Group::pieces(bool summed) const {
  int64_t count = 1;
  for (const Cut& cut : cuts)
    if (cut.isSummed == summed) count *= cut.pieces();
  return count;
}

Shape Group::pieceOf(const Op& op, size_t member) const {
  Shape extents = op.work.extents;
  for (const Cut& cut : cuts) extents[cut.dims[member]] = cut.length;
  return extents;
}

bool Group::divides(const Operand& operand, size_t member) const {
  return std::ranges::all_of(
      cuts, [&](const Cut& cut) { return cut.length == cut.extent || contains(operand.subscripts, cut.dims[member]); });
}

bool Group::shares(const Operand& operand, size_t member) const {
  return std::ranges::none_of(
      cuts, [&](const Cut& cut) { return cut.length < cut.extent && contains(operand.subscripts, cut.dims[member]); });
}

bool isLocal(const Dataflow& flow, std::span<const Interval> lives, const Group& group, size_t member,
             const Operand& operand) {
  const Interval life = lives[operand.tensor];
  return flow.tensors[operand.tensor].isTemporary() && (life & group.ops) == life && operand.shifts.empty() &&
         group.divides(operand, member);
}

size_t packedInputOf(const Dataflow& flow, const Op& product) {
  return waferloom::packedInputOf(product.work, flow.tensors[product.operands[2].tensor].order);
}

bool packsAhead(const Dataflow& flow, const Group& group, size_t member) {
  const Op& op = flow.ops[group.ops.begin + member];
  if (op.kind != Op::Kind::Product || group.pieces(/*summed=*/false) * group.pieces(/*summed=*/true) == 1) return false;
  const Operand& packed = op.operands[packedInputOf(flow, op)];
  const auto isBatch = [&](int dim) {
    return op.work.extents[dim] > 1 &&
           std::ranges::all_of(op.operands, [&](const Operand& operand) { return contains(operand.subscripts, dim); });
  };
  const auto cutsATerm = [&](const Cut& cut) {
    return cut.length < cut.extent && !contains(op.operands[2].subscripts, cut.dims[member]);
  };
  return group.shares(packed, member) && std::ranges::none_of(op.order, isBatch) &&
         std::ranges::none_of(group.cuts, cutsATerm);
}

}  // namespace waferloom::joined
