// The figures here are round numbers for a core with 256-bit vectors. They steer only how the host divides its work: no
// simulated time depends on them.
#include "simulator/joined/group_cost.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace waferloom::joined {
namespace {

constexpr double kCallCycles = 400;
constexpr double kRowCycles = 12;
constexpr double kForkCycles = 20'000;
constexpr double kMultiplyAddsPerCycle = 15;
constexpr int64_t kVectorPairFloats = 16;
constexpr int64_t kMostLanes = 64;
/// Memory is fetched ahead only along a run, so starting one costs as much as this many more bytes.
constexpr double kRunStartBytes = 256;
/// A packed matrix that stays in the last cache is fetched mostly behind the arithmetic.
constexpr double kSharedCacheBytes = 1 << 22;
constexpr double kUnhiddenShare = 0.25;

/// For data that comes round again after `bytes` of traffic: from the second cache's rate to that of main memory.
double cyclesPerByte(double bytes) {
  constexpr double kCachedBytes = 1 << 17;
  constexpr double kCachedCycles = 1.0 / 32;
  constexpr double kUncachedCycles = 1.0 / 5;
  return std::clamp(kCachedCycles * std::cbrt(bytes / kCachedBytes), kCachedCycles, kUncachedCycles);
}

/// For moving one element, apart from the traffic.
double copyCycles(int64_t run) { return run >= kShortestRun ? 0.3 : 1.5; }

class Pricing {
 public:
  Pricing(const Dataflow& flow, std::span<const Interval> lives, const Group& group)
      : flow_(flow),
        lives_(lives),
        group_(group),
        ops_(std::span(flow.ops).subspan(group.ops.begin, group.ops.size())) {}

  struct Price {
    double cycles;
    int64_t lanes;
  };

  /// Of the group as it is cut now.
  Price price() const {
    const int64_t summedPieces = group_.summedPieces();
    const auto pieces = static_cast<double>(group_.pieces());
    Tally tally;
    for (size_t member = 0; member < ops_.size(); ++member) add(member, tally);
    // Short last pieces make the mean piece smaller than a whole one.
    double filled = pieces;
    for (const Cut& cut : group_.cuts)
      filled *= static_cast<double>(cut.extent) / static_cast<double>(cut.pieces() * cut.length);
    const double work = pieces * kCallCycles * static_cast<double>(ops_.size()) + tally.onceCycles +
                        filled * (tally.pieceCycles + tally.cachedBytes * cyclesPerByte(tally.workingBytes));

    Price best = {std::numeric_limits<double>::infinity(), 1};
    for (int64_t most = 1; most < 2 * summedPieces && most <= kMostLanes; most *= 2) {
      const int64_t lanes = std::min(most, summedPieces);
      const auto tasks = static_cast<double>(group_.freePieces() * lanes);
      const double partialBytes = tally.summedBytes * static_cast<double>(lanes - 1);
      // Half a task's time is lost at the end on average, by each of two cores.
      const double cycles =
          work * (1 + 1 / tasks) + (tasks > 1 ? kForkCycles : 0) + 3 * partialBytes * cyclesPerByte(8 * partialBytes);
      if (cycles < best.cycles) best = {cycles, lanes};
    }
    return best;
  }

 private:
  struct Tally {
    double pieceCycles = 0;
    double onceCycles = 0;
    /// What a piece moves of data that it has just had, and the most that one of its ops touches.
    double cachedBytes = 0;
    double workingBytes = 0;
    /// Of the outputs that several pieces add to.
    double summedBytes = 0;
  };

  static double elementsOf(const Operand& operand, const Shape& extents) {
    double elements = 1;
    for (const int dim : operand.subscripts) elements *= static_cast<double>(extents[dim]);
    return elements;
  }

  /// The elements that lie side by side in a piece.
  double runOf(const Operand& operand, const Shape& piece) const {
    const Tensor& tensor = flow_.tensors[operand.tensor];
    double run = 1;
    for (const int position : tensor.order) {
      run *= static_cast<double>(piece[operand.subscripts[position]]);
      if (piece[operand.subscripts[position]] < tensor.shape[position]) break;
    }
    return run;
  }

  /// The dimension of the iteration space that is innermost in an operand; -1 for a scalar.
  int innermostOf(const Operand& operand) const {
    const Dims& order = flow_.tensors[operand.tensor].order;
    return order.empty() ? -1 : operand.subscripts[order.front()];
  }

  void add(size_t member, Tally& tally) const {
    const Op& op = ops_[member];
    const Shape piece = group_.pieceOf(op, member);
    const double points = op.points(piece);
    double touchedBytes = 0;
    for (const Operand& operand : op.operands) {
      const Tensor& tensor = flow_.tensors[operand.tensor];
      if (tensor.isIota) continue;
      const auto elementBytes = static_cast<double>(byteSize(tensor.element));
      const double bytes = std::min(points, elementsOf(operand, piece)) * elementBytes;
      touchedBytes += bytes;
      if (isLocal(flow_, lives_, group_, member, operand) ||
          std::ranges::any_of(ops_.first(member), [&](const Op& earlier) { return earlier.touches(operand.tensor); })) {
        tally.cachedBytes += bytes;
        continue;
      }
      const double wholeBytes =
          std::min(op.points(op.work.extents), elementsOf(operand, op.work.extents)) * elementBytes;
      const double runStarts = 1 + kRunStartBytes / (runOf(operand, piece) * elementBytes);
      tally.onceCycles += wholeBytes * runStarts * cyclesPerByte(8 * wholeBytes);
      if (group_.divides(operand, member)) continue;
      const bool isPacked = packsAhead(flow_, group_, member) && group_.shares(operand, member);
      tally.pieceCycles += bytes * runStarts * cyclesPerByte(std::max(bytes, wholeBytes / 4)) *
                           (isPacked && bytes <= kSharedCacheBytes ? kUnhiddenShare : 1);
      if (operand.isOutput) tally.summedBytes += elementsOf(operand, op.work.extents) * elementBytes;
    }
    tally.workingBytes = std::max(tally.workingBytes, touchedBytes);
    if (op.kind == Op::Kind::Product) {
      addProduct(member, piece, tally);
      return;
    }
    const auto operations = static_cast<double>(op.work.ops.simple + 8 * op.work.ops.special + op.operands.size());
    const double columns = op.order.empty() ? 1 : static_cast<double>(piece[op.order.front()]);
    tally.pieceCycles += points * (operations / 16 + kRowCycles / columns);
  }

  void addProduct(size_t member, const Shape& piece, Tally& tally) const {
    const Op& op = ops_[member];
    const Operand& right = op.operands[packedInputOf(flow_, op)];
    const Operand& left = op.operands[1 - packedInputOf(flow_, op)];
    const Operand& result = op.operands[2];
    const auto [batches, rows, columns, terms] = matrixSizesOf(flow_, op, piece);
    // Beside its terms, a patch of the result costs as much as this many more.
    constexpr int64_t kPatchTerms = 8;
    const double multiplyAdds =
        uncheckedElementCount({roundUp(rows, 2), roundUp(columns, kVectorPairFloats), terms + kPatchTerms});
    tally.pieceCycles += static_cast<double>(batches) * (kCallCycles + multiplyAdds / kMultiplyAddsPerCycle);

    const auto copying = [&](const Operand& operand) {
      const int dim = innermostOf(operand);
      return elementsOf(operand, piece) * copyCycles(dim < 0 ? 1 : piece[dim]);
    };
    if (contains(result.subscripts, innermostOf(left))) tally.pieceCycles += copying(left);
    if (!packsAhead(flow_, group_, member)) {
      tally.pieceCycles += copying(right);
      return;
    }
    const double packedBytes = elementsOf(right, piece) * sizeof(float);
    tally.onceCycles += kForkCycles + copying(right) + packedBytes * cyclesPerByte(packedBytes);
  }

  const Dataflow& flow_;
  std::span<const Interval> lives_;
  const Group& group_;
  std::span<const Op> ops_;
};

/// Whole vectors as long as there are several.
int64_t halved(int64_t length) {
  return length > 4 * kVectorPairFloats ? roundUp(ceilDiv(length, 2), kVectorPairFloats) : ceilDiv(length, 2);
}

}  // namespace

double sizePieces(const Dataflow& flow, std::span<const Interval> lives, Group& group) {
  const Pricing pricing(flow, lives, group);
  for (Cut& cut : group.cuts) cut.length = cut.extent;
  Pricing::Price best = pricing.price();
  std::vector<Cut> bestCuts = group.cuts;
  // The first cut may cost more than it saves, and the next make up for it.
  constexpr int kMostSetbacks = 2;
  for (int setbacks = 0; setbacks < kMostSetbacks && best.cycles > kForkCycles;) {
    Cut* chosen = nullptr;
    Pricing::Price cheapest = {};
    for (Cut& cut : group.cuts) {
      if (cut.length == 1) continue;
      const int64_t length = std::exchange(cut.length, halved(cut.length));
      if (const Pricing::Price price = pricing.price(); chosen == nullptr || price.cycles < cheapest.cycles)
        std::tie(chosen, cheapest) = std::pair(&cut, price);
      cut.length = length;
    }
    if (chosen == nullptr) break;
    chosen->length = halved(chosen->length);
    setbacks = cheapest.cycles < best.cycles ? 0 : setbacks + 1;
    if (setbacks == 0) std::tie(best, bestCuts) = std::pair(cheapest, group.cuts);
  }
  std::erase_if(bestCuts, [](const Cut& cut) { return cut.length == cut.extent; });
  group.cuts = std::move(bestCuts);
  group.lanes = best.lanes;
  return best.cycles;
}

}  // namespace waferloom::joined
