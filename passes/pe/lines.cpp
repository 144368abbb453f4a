#include "passes/pe/lines.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace waferloom::pe {

Multicast::Multicast(int axis, int64_t source, std::vector<Interval> targets)
    : axis_(axis), source_(source), targets_(std::move(targets)) {
  const int64_t first = std::min(source, targets_.front().begin);
  const int64_t last = std::max(source, targets_.back().end - 1);
  std::set<int64_t> cuts = {first, first + 1, source, source + 1, last, last + 1};
  for (const Interval& target : targets_) cuts.insert({target.begin, target.end});

  auto target = targets_.begin();
  for (auto cut = cuts.begin(); *cut <= last; ++cut) {
    const int64_t position = *cut;
    while (target != targets_.end() && target->end <= position) ++target;
    Segment segment = {{position, *std::next(cut)}, Ramp, 0, target != targets_.end() && target->begin <= position};
    if (position != source) segment.from = position < source ? forwardsAlong(axis) : backwardsAlong(axis);
    if (first < position && position <= source) segment.onward |= bitOf(backwardsAlong(axis));
    if (source <= position && position < last) segment.onward |= bitOf(forwardsAlong(axis));
    segments_.push_back(segment);
  }
}

Directions Multicast::firstOutputs() const {
  const Segment& start = *std::ranges::find(segments_, Ramp, &Segment::from);
  return start.onward | (start.delivers ? bitOf(Ramp) : 0);
}

void Multicast::route(Builder& builder, const Segment& segment, Interval across, int color, int64_t wavelets,
                      Directions delivery) const {
  const Directions to = segment.onward | (segment.delivers ? delivery : 0);
  builder.route(strip(axis_, segment.positions, across), color, {segment.from, to, wavelets});
}

void Multicast::route(Builder& builder, Interval across, int color, int64_t wavelets, Directions delivery) const {
  for (const Segment& segment : segments_) route(builder, segment, across, color, wavelets, delivery);
}

void Multicast::routeOnward(Builder& builder, Interval across, int color, int64_t wavelets) const {
  for (const Segment& segment : segments_)
    if (segment.from != Ramp) route(builder, segment, across, color, wavelets, bitOf(Ramp));
}

std::vector<size_t> inRounds(const std::vector<Interval>& spans) {
  std::vector<size_t> order(spans.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t index) { return spans[index].begin; });
  std::vector<int64_t> roundEnds;
  std::vector<int64_t> rounds(spans.size());
  for (const size_t index : order) {
    rounds[index] =
        std::ranges::find_if(roundEnds, [&](int64_t end) { return end <= spans[index].begin; }) - roundEnds.begin();
    roundEnds.resize(std::max<size_t>(roundEnds.size(), rounds[index] + 1));
    roundEnds[rounds[index]] = spans[index].end;
  }
  std::ranges::stable_sort(order, {}, [&](size_t index) { return rounds[index]; });
  return order;
}

}  // namespace waferloom::pe
