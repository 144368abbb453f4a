// Dimensions that an element-wise op or a lookup walks together form a family. Every tensor and op takes its best
// family innermost, so neighbours agree without a search. Products tie nothing together, since they pack what they
// read.
#include "simulator/joined/storage_order.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "simulator/tiles/kernels.h"

namespace waferloom::joined {
namespace {

Dims leadingWith(int dim, const Dims& order) {
  Dims turned = without(order, {dim});
  turned.insert(turned.begin(), dim);
  return turned;
}

class Families {
 public:
  explicit Families(const Dataflow& flow)
      : flow_(flow), parents_((flow.tensors.size() + flow.ops.size()) * kMaxRank), votes_(parents_.size()) {
    std::iota(parents_.begin(), parents_.end(), 0);
    for (size_t op = 0; op < flow.ops.size(); ++op) join(op);
    for (size_t op = 0; op < flow.ops.size(); ++op) vote(op);
  }

  Dims orderOfTensor(TensorId tensor) { return orderOf(tensor, flow_.tensors[tensor].shape); }
  Dims orderOfOp(size_t op) { return orderOf(flow_.tensors.size() + op, flow_.ops[op].work.extents); }

 private:
  /// Weighted by the elements that they are about.
  struct Votes {
    double merit = 0;
    double weight = 0;
  };

  size_t familyOf(size_t owner, int dim) {
    size_t member = owner * kMaxRank + dim;
    while (parents_[member] != member) member = parents_[member] = parents_[parents_[member]];
    return member;
  }

  void join(size_t position) {
    const Op& op = flow_.ops[position];
    if (op.kind == Op::Kind::Product) return;
    for (const Operand& operand : op.operands)
      for (size_t dim = 0; flow_.tensors[operand.tensor].isTemporary() && dim < operand.subscripts.size(); ++dim)
        parents_[familyOf(operand.tensor, static_cast<int>(dim))] =
            familyOf(flow_.tensors.size() + position, operand.subscripts[dim]);
  }

  /// What an op would gain or lose if `dim` were innermost in `operand`. Later dimensions win where all else is equal.
  double meritOf(const Op& op, const Operand& operand, size_t position) const {
    constexpr double kScalarWork = 10;
    const int dim = operand.subscripts[position];
    const double lateness = static_cast<double>(position + 1) / static_cast<double>(operand.subscripts.size());
    if (op.kind == Op::Kind::Lookup && (dim == op.work.indexedDim || contains(op.operands[0].subscripts, dim)))
      return -kScalarWork;
    // A copy is the place to turn a tensor, but any other op has to follow external memory.
    if (!flow_.tensors[operand.tensor].name.empty() && op.kind != Op::Kind::Copy && lateness == 1) return kScalarWork;
    const double emptyLanes = 1 - static_cast<double>(std::min(op.work.extents[dim], kShortestRun)) / kShortestRun;
    return lateness - emptyLanes * kScalarWork;
  }

  void vote(size_t position) {
    const Op& op = flow_.ops[position];
    for (const Operand& operand : op.operands) {
      const Tensor& tensor = flow_.tensors[operand.tensor];
      if (tensor.isIota || (op.kind == Op::Kind::Product && !tensor.isTemporary())) continue;
      const double weight =
          std::min(op.points(op.work.extents), uncheckedElementCount(extentsOf(op.work.extents, operand.subscripts)));
      for (size_t dim = 0; dim < operand.subscripts.size(); ++dim) {
        Votes& votes =
            votes_[tensor.isTemporary() ? familyOf(operand.tensor, static_cast<int>(dim))
                                        : familyOf(flow_.tensors.size() + position, operand.subscripts[dim])];
        votes.merit += weight * meritOf(op, operand, dim);
        votes.weight += weight;
      }
    }
  }

  /// Row-major, but for the innermost.
  Dims orderOf(size_t owner, const Shape& extents) {
    const Dims order = rowMajorOrder(extents.size());
    const auto best = std::ranges::max_element(order, {}, [&](int dim) {
      const Votes& votes = votes_[familyOf(owner, dim)];
      return std::pair(extents[dim] > 1, votes.weight > 0 ? votes.merit / votes.weight : 0);
    });
    return order.empty() ? order : leadingWith(*best, order);
  }

  const Dataflow& flow_;
  std::vector<size_t> parents_;
  std::vector<Votes> votes_;
};

/// Whether an op that fills its vectors along its innermost loop would read all of the operand across its runs.
bool readsAcross(const Op& op, const Operand& operand, const Tensor& tensor) {
  if ((op.kind != Op::Kind::Map && op.kind != Op::Kind::Lookup) || operand.isOutput || op.order.empty()) return false;
  const std::optional<int> along = positionOf(operand.subscripts, op.order.front());
  return along && elementCount({tensor.shape.begin() + *along + 1, tensor.shape.end()}) > 1 &&
         uncheckedElementCount(extentsOf(op.work.extents, operand.subscripts)) <= op.points(op.work.extents);
}

/// External memory is row-major, so an op that wants another order reads a turned copy.
void turnExternalInputs(Dataflow& flow) {
  std::vector<Op> ops;
  for (Op& op : flow.ops) {
    for (Operand& operand : op.operands) {
      const Tensor external = flow.tensors[operand.tensor];
      if (external.name.empty() || !readsAcross(op, operand, external)) continue;
      const Shape shape = extentsOf(op.work.extents, operand.subscripts);
      Op copy = {.kind = Op::Kind::Copy, .origin = op.origin};
      copy.work.extents = shape;
      copy.order = leadingWith(positionOf(operand.subscripts, op.order.front()).value(), external.order);
      const auto turned = static_cast<TensorId>(flow.tensors.size());
      flow.tensors.push_back({.shape = shape, .element = external.element, .order = copy.order});
      copy.operands.push_back({operand.tensor, allDims(shape.size()), operand.shifts});
      copy.operands.push_back({.tensor = turned, .subscripts = allDims(shape.size()), .isOutput = true});
      ops.push_back(std::move(copy));
      operand = {turned, operand.subscripts};
    }
    ops.push_back(std::move(op));
  }
  flow.ops = std::move(ops);
}

void turnRoutines(Dataflow& flow) {
  std::vector<Routine> routines;
  std::map<std::pair<int, std::vector<Routine::Operand>>, int> numbers;
  for (Op& op : flow.ops) {
    if (op.kind != Op::Kind::Map) continue;
    const Routine& original = flow.routines[op.routine];
    std::vector<Routine::Operand> operands = original.operands;
    for (size_t i = 0; !op.order.empty() && i < operands.size(); ++i)
      operands[i].varies = contains(op.operands[i].subscripts, op.order.front());
    const auto [entry, isNew] = numbers.try_emplace({op.routine, operands}, routines.size());
    if (isNew) routines.emplace_back(original).operands = std::move(operands);
    op.routine = entry->second;
  }
  flow.routines = std::move(routines);
}

}  // namespace

void chooseStorageOrders(Dataflow& flow) {
  Families families(flow);
  for (TensorId id = 0; id < std::ssize(flow.tensors); ++id)
    if (flow.tensors[id].isTemporary()) flow.tensors[id].order = families.orderOfTensor(id);
  for (size_t op = 0; op < flow.ops.size(); ++op) flow.ops[op].order = families.orderOfOp(op);
  turnExternalInputs(flow);
  turnRoutines(flow);
}

}  // namespace waferloom::joined
