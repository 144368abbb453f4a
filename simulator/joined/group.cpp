#include "simulator/joined/group.h"

#include <algorithm>

#include "simulator/tiles/kernels.h"

namespace waferloom::joined {

int64_t Group::pieces() const {
  int64_t count = 1;
  for (const Cut& cut : cuts) count *= cut.pieces();
  return count;
}

int64_t Group::summedPieces() const {
  int64_t count = 1;
  for (const Cut& cut : cuts) count *= cut.isSummed ? cut.pieces() : 1;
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

MatrixSizes matrixSizesOf(const Dataflow& flow, const Op& product, const Shape& extents) {
  const size_t packed = packedInputOf(flow, product);
  MatrixSizes sizes;
  for (const int dim : product.order) {
    const auto lacks = [&](size_t operand) { return !contains(product.operands[operand].subscripts, dim); };
    if (lacks(2)) {
      sizes.terms *= extents[dim];
    } else if (lacks(packed)) {
      sizes.rows *= extents[dim];
    } else if (lacks(1 - packed)) {
      sizes.columns *= extents[dim];
    } else {
      sizes.batches *= extents[dim];
    }
  }
  return sizes;
}

bool packsAhead(const Dataflow& flow, const Group& group, size_t member) {
  const Op& op = flow.ops[group.ops.begin + member];
  if (op.kind != Op::Kind::Product || group.pieces() == 1) return false;
  if (!group.shares(op.operands[packedInputOf(flow, op)], member)) return false;
  const MatrixSizes whole = matrixSizesOf(flow, op, op.work.extents);
  return whole.batches == 1 && whole.terms == matrixSizesOf(flow, op, group.pieceOf(op, member)).terms;
}

}  // namespace waferloom::joined
