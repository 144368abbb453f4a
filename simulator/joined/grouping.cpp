#include "simulator/joined/grouping.h"

#include <algorithm>
#include <numeric>

#include "simulator/joined/group_cost.h"

namespace waferloom::joined {
namespace {

constexpr int64_t kLongestGroup = 16;

/// Autograd puts a weight's gradient between a product and the map that reads it. An op goes only a little way up,
/// since its results then live longer; one that was put late to save memory stays there.
void hoistMaps(Dataflow& flow) {
  constexpr int64_t kFarthest = 8;
  // Each op is anchored to one that stays, and follows that.
  std::vector<int64_t> anchors;
  std::vector<int64_t> lastWrite(flow.tensors.size(), -1);
  std::vector<int64_t> lastTouch(flow.tensors.size(), -1);
  for (int64_t latestMarker = -1; const Op& op : flow.ops) {
    const int64_t position = std::ssize(anchors);
    if (op.isMarker()) latestMarker = position;
    int64_t anchor = -1;
    bool takesMemory = false;
    for (const Operand& operand : op.operands) {
      anchor = std::max(anchor, (operand.isOutput ? lastTouch : lastWrite)[flow.memoryOf(operand)]);
      takesMemory |= operand.isOutput && flow.tensors[operand.tensor].isTemporary();
    }
    const bool moves = (op.kind == Op::Kind::Map || op.kind == Op::Kind::Copy) && anchor > latestMarker &&
                       (!takesMemory || position - anchor <= kFarthest);
    anchors.push_back(moves ? anchor : position);
    for (const Operand& operand : op.operands) {
      const TensorId memory = flow.memoryOf(operand);
      lastTouch[memory] = std::max(lastTouch[memory], anchors.back());
      if (operand.isOutput) lastWrite[memory] = anchors.back();
    }
  }
  std::vector<size_t> positions(anchors.size());
  std::iota(positions.begin(), positions.end(), 0);
  std::ranges::stable_sort(positions, {}, [&](size_t position) { return anchors[position]; });
  std::vector<Op> ops;
  ops.reserve(positions.size());
  for (const size_t position : positions) ops.push_back(std::move(flow.ops[position]));
  flow.ops = std::move(ops);
}

/// Where a dimension of one op's iteration space lies in another's, by way of a tensor that both touch.
std::optional<int> carry(int dim, const Operand& from, const Operand& to) {
  const std::optional<int> position = positionOf(from.subscripts, dim);
  return position && from.tensor == to.tensor && from.shifts == to.shifts ? std::optional(to.subscripts[*position])
                                                                          : std::nullopt;
}

/// Continues a cut of all but the last of `ops` into that one, if it can go on.
bool extend(Cut& cut, const Dataflow& flow, std::span<const Op> ops) {
  const Op& next = ops.back();
  const auto forEachPair = [&](const auto& visit) {
    for (size_t member = 0; member < cut.dims.size(); ++member)
      for (const Operand& earlier : ops[member].operands)
        for (const Operand& operand : next.operands)
          if (flow.memoryOf(earlier) == flow.memoryOf(operand) && &earlier != &operand)
            visit(carry(cut.dims[member], earlier, operand), earlier.isOutput || operand.isOutput);
  };
  if (cut.dims.size() < ops.size()) {
    // A tensor that both only read binds nothing, but is a reason to run together.
    std::optional<int> found;
    forEachPair([&](std::optional<int> dim, bool binds) { found = dim && (binds || !found) ? dim : found; });
    if (!found || next.work.extents[*found] != cut.extent) return false;
    cut.dims.push_back(*found);
  }
  bool holds = true;
  forEachPair([&](std::optional<int> dim, bool binds) { holds &= !binds || dim == cut.dims.back(); });
  for (const Operand& operand : next.operands)
    cut.isSummed |= operand.isOutput && !contains(operand.subscripts, cut.dims.back());
  return holds;
}

/// Two cuts may meet in one dimension of an op, as those of x and its transpose do.
void dropCoinciding(std::vector<Cut>& cuts) {
  Dims taken;
  std::erase_if(cuts, [&](const Cut& cut) {
    const bool coincides = contains(taken, cut.dims.back());
    taken.push_back(cut.dims.back());
    return coincides;
  });
}

}  // namespace

std::vector<Group> formGroups(Dataflow& flow) {
  hoistMaps(flow);
  const std::vector<Interval> lives = flow.lives();
  const int64_t count = std::ssize(flow.ops);
  // For each position, the cheapest way to run all before it.
  struct Way {
    double cycles = std::numeric_limits<double>::infinity();
    Group last;
  };
  std::vector<Way> ways(count + 1);
  ways[0].cycles = 0;
  for (int64_t begin = 0; begin < count; ++begin) {
    const Op& first = flow.ops[begin];
    std::vector<Cut> cuts;
    for (const int dim : allDims(first.work.extents.size()))
      if (first.work.extents[dim] > 1) cuts.push_back({.dims = {dim}, .extent = first.work.extents[dim]});
    for (int64_t end = begin + 1; end <= std::min(count, begin + kLongestGroup); ++end) {
      const std::span<const Op> ops = std::span(flow.ops).subspan(begin, end - begin);
      std::vector<Cut> continued;
      for (Cut& cut : cuts)
        if (extend(cut, flow, ops)) continued.push_back(std::move(cut));
      cuts = std::move(continued);
      dropCoinciding(cuts);
      if (cuts.empty() && ops.size() > 1) break;
      Group group = {{begin, end}, cuts};
      if (const double cycles = ways[begin].cycles + sizePieces(flow, lives, group); cycles < ways[end].cycles)
        ways[end] = {cycles, std::move(group)};
    }
  }
  std::vector<Group> groups;
  for (int64_t end = count; end > 0; end = groups.back().ops.begin) groups.push_back(std::move(ways[end].last));
  std::ranges::reverse(groups);
  return groups;
}

}  // namespace waferloom::joined
