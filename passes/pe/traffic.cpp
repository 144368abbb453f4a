#include "passes/pe/traffic.h"

#include <cmath>
#include <numeric>

#include "passes/cost/cycles.h"

namespace waferloom::pe {
namespace {

/// One end of a movement along one axis: the run of the flattened range that each position holds.
class Holdings {
 public:
  /// A tensor in external memory is held, whole, by the ports above `onWafer`.
  Holdings(const BufferType& type, const Rectangle& onWafer, int axis, int64_t positions)
      : runs_(positions - kPortRow) {
    const Layout layout = type.layout.value_or(Layout{{{onWafer.origin[kX], kPortRow}, {onWafer.size[kX], 1}}});
    const AxisLayout& split = layout.axes[axis];
    const int64_t pes = layout.rectangle.size[axis];
    for (const int dim : split.dims) factors_.emplace_back(dim, type.shape[dim]);
    extent_ = split.extent(type.shape);
    for (int64_t pe = 0; pe < pes; ++pe)
      runs_[layout.rectangle.origin[axis] + pe - kPortRow] = split.held(type.shape, pes, {pe, pe + 1});
    findBounds();
  }

  size_t size() const { return runs_.size(); }
  int64_t extent() const { return extent_; }
  /// Each dimension with its extent.
  const std::vector<std::pair<int, int64_t>>& factors() const { return factors_; }
  const Interval& at(size_t position) const { return runs_[position]; }
  /// All that the positions before it hold, and those after it.
  Interval before(size_t position) const { return {0, endsBefore_[position]}; }
  Interval after(size_t position) const { return {beginsAfter_[position], extent_}; }

  Profile shares() const {
    Profile shares;
    for (const Interval& run : runs_) shares.push_back(static_cast<double>(run.size()) / static_cast<double>(extent_));
    return shares;
  }

  void keepFirstHolders() {
    for (size_t position = 0; position < size(); ++position)
      runs_[position].begin = std::min(runs_[position].end, std::max(runs_[position].begin, endsBefore_[position]));
    findBounds();
  }

 private:
  void findBounds() {
    endsBefore_.assign(size(), 0);
    beginsAfter_.assign(size(), extent_);
    for (size_t position = 1; position < size(); ++position) {
      const Interval& previous = runs_[position - 1];
      endsBefore_[position] = previous.empty() ? endsBefore_[position - 1] : previous.end;
      const size_t next = size() - position;
      beginsAfter_[next - 1] = runs_[next].empty() ? beginsAfter_[next] : runs_[next].begin;
    }
  }

  std::vector<std::pair<int, int64_t>> factors_;
  int64_t extent_ = 1;
  std::vector<Interval> runs_;
  std::vector<int64_t> endsBefore_;
  std::vector<int64_t> beginsAfter_;
};

/// The exchange along one axis. Leading dimensions that both ends split tie them together; the rest are independent.
class AxisExchange {
 public:
  AxisExchange(const Holdings& from, const Holdings& to) : from_(from), to_(to) {
    const auto firstApart = std::ranges::mismatch(from.factors(), to.factors()).in1;
    for (auto factor = from.factors().begin(); factor != firstApart; ++factor) groups_ *= factor->second;
  }

  /// What leaves each position forwards: nothing beyond holds it, and something there wants it.
  Profile forwards() const {
    return profile([&](size_t at) { return shareOf({0, from_.after(at).begin}, to_.after(at)); });
  }
  Profile backwards() const {
    return profile([&](size_t at) { return shareOf({from_.before(at).end, from_.extent()}, to_.before(at)); });
  }

  /// What each position sends, if only to itself. The first and the last holder also serve those beyond them.
  Profile sent() const {
    return profile([&](size_t at) {
      const Interval& held = from_.at(at);
      const Interval heldFirst = {from_.before(at).end, held.end};
      const Interval heldLast = {held.begin, from_.after(at).begin};
      const Interval& own = to_.at(at);
      const Interval wantedBefore = {0, own.empty() ? to_.before(at).end : own.begin};
      const Interval wantedAfter = {own.empty() ? to_.after(at).begin : own.end, to_.extent()};
      return shareOf(held, own) + shareOf(held & heldFirst, wantedBefore) + shareOf(held & heldLast, wantedAfter) -
             shareOf(held & heldFirst & heldLast, wantedBefore & wantedAfter);
    });
  }

 private:
  template <typename Share>
  Profile profile(const Share& share) const {
    Profile shares(from_.size());
    for (size_t position = 0; position < shares.size(); ++position) shares[position] = share(position);
    return shares;
  }

  /// The part of the tensor that lies in both.
  double shareOf(const Interval& source, const Interval& destination) const {
    constexpr double kRoundingError = 1e-14;
    if (source.empty() || destination.empty()) return 0;
    const double share = shareBelow(source.end, destination.end) - shareBelow(source.begin, destination.end) -
                         shareBelow(source.end, destination.begin) + shareBelow(source.begin, destination.begin);
    return share > kRoundingError ? share : 0;
  }

  double shareBelow(int64_t source, int64_t destination) const {
    const auto locate = [&](int64_t index, int64_t extent) {
      const int64_t inGroup = extent / groups_;
      return std::pair(index / inGroup, static_cast<double>(index % inGroup) / static_cast<double>(inGroup));
    };
    const auto first = locate(source, from_.extent());
    const auto second = locate(destination, to_.extent());
    const auto [group, rest] = std::min(first, second);
    return (static_cast<double>(group) + (first.first == second.first ? first.second * second.second : rest)) /
           static_cast<double>(groups_);
  }

  const Holdings& from_;
  const Holdings& to_;
  int64_t groups_ = 1;
};

/// What leaves each position backwards. Only the last index of a run can be shared with later positions.
Profile reduceProfile(const Holdings& partial, int64_t waveletsPerIndex, const Wafer& wafer,
                      std::optional<ReduceAlgorithm> algorithm) {
  std::vector<int64_t> changes(partial.size() + 1);
  for (size_t first = 0; first < partial.size(); ++first) {
    const int64_t index = partial.at(first).end - 1;
    if (partial.at(first).empty() || index < partial.before(first).end) continue;
    std::vector<size_t> members = {first};
    for (size_t position = first + 1; position < partial.size() && partial.after(position - 1).begin <= index;
         ++position)
      if (!partial.at(position).empty()) members.push_back(position);
    const int64_t count = std::ssize(members);
    if (count == 1) continue;
    const double spacing = static_cast<double>(members.back() - first) / static_cast<double>(count - 1);
    const ReduceAlgorithm tree = algorithm ? *algorithm : cheapestReduce(wafer, {count, waveletsPerIndex, spacing});
    for (int64_t member = 1; member < count; ++member) {
      ++changes[members[parentOf(tree, member, count)] + 1];
      --changes[members[member] + 1];
    }
  }
  std::partial_sum(changes.begin(), changes.end(), changes.begin());
  Profile shares(partial.size());
  for (size_t position = 0; position < shares.size(); ++position)
    shares[position] = static_cast<double>(changes[position]) / static_cast<double>(partial.extent());
  return shares;
}

}  // namespace

std::vector<Flow> flowsOf(const waferloom::Program& program, const Movement& movement, const GridSize& area,
                          const Wafer& wafer, std::optional<ReduceAlgorithm> algorithm) {
  const BufferType& source = program.buffers[program.wholeOf(movement.source)].type;
  const BufferType& destination = program.buffers[program.wholeOf(movement.destination)].type;
  if (elementCount(source.shape) == 0) return {};
  const Rectangle onWafer = (source.layout ? source : destination).layout.value().rectangle;
  const auto holdingsOf = [&](const BufferType& type) {
    return std::array{Holdings(type, onWafer, kX, area[kX]), Holdings(type, onWafer, kY, area[kY])};
  };
  std::array from = holdingsOf(source);
  std::array to = holdingsOf(destination);

  std::vector<Flow> flows;
  const auto add = [&](Direction direction, bool reduces, Profile along, const Profile& across) {
    if (std::ranges::max(along) > 0) flows.push_back({direction, reduces, std::move(along), across});
  };
  const Shape& shape = program.buffers[movement.source].type.shape;
  const double sliceWavelets =
      uncheckedElementCount(movement.slice ? movement.slice->extentsIn(shape, 0) : shape) * waveletsPerElement(source);
  for (const int axis : kAxes) {
    if (!source.layout || !source.layout->axes[axis].partial) continue;
    const Profile lines = from[1 - axis].shares();
    const double perIndex = sliceWavelets * std::ranges::max(lines) / static_cast<double>(from[axis].extent());
    add(backwardsAlong(axis), true,
        reduceProfile(from[axis], std::max<int64_t>(1, std::llround(perIndex)), wafer, algorithm), lines);
    from[axis].keepFirstHolders();
  }
  // An element leaves through the port above its first holder.
  if (!destination.layout) {
    from[kX].keepFirstHolders();
    to[kX] = from[kX];
  }
  const std::array exchanges = {AxisExchange(from[kX], to[kX]), AxisExchange(from[kY], to[kY])};
  const std::array lines = movement.columnsFirst ? std::array{to[kY].shares(), exchanges[kX].sent()}
                                                 : std::array{exchanges[kY].sent(), to[kX].shares()};
  for (const int axis : kAxes) {
    add(forwardsAlong(axis), false, exchanges[axis].forwards(), lines[axis]);
    add(backwardsAlong(axis), false, exchanges[axis].backwards(), lines[axis]);
  }
  return flows;
}

}  // namespace waferloom::pe
