// Wavelets along one row or column: which routers they pass, and in what order transfers take a shared colour.
#pragma once

#include <vector>

#include "passes/pe/builder.h"

namespace waferloom::pe {

/// From one position on an axis to some others, and perhaps to itself.
class Multicast {
 public:
  /// `targets` are in ascending order.
  Multicast(int axis, int64_t source, std::vector<Interval> targets);

  int64_t source() const { return source_; }
  const std::vector<Interval>& targets() const { return targets_; }
  /// The routers that it passes.
  Interval span() const { return {segments_.front().positions.begin, segments_.back().positions.end}; }
  /// Where the source's router sends it.
  Directions firstOutputs() const;

  /// Routes `wavelets` on each of the lines `across`. At a target they go to `delivery`.
  void route(Builder& builder, Interval across, int color, int64_t wavelets, Directions delivery = bitOf(Ramp)) const;
  /// The same, for wavelets that another route has already sent on from the source.
  void routeOnward(Builder& builder, Interval across, int color, int64_t wavelets) const;

 private:
  /// Neighbouring routers that do the same.
  struct Segment {
    Interval positions;
    /// The ramp, at the source.
    Direction from;
    Directions onward;
    bool delivers;
  };

  void route(Builder& builder, const Segment& segment, Interval across, int color, int64_t wavelets,
             Directions delivery) const;

  int axis_;
  int64_t source_;
  std::vector<Interval> targets_;
  std::vector<Segment> segments_;
};

/// The order in which to put transfers over these spans of a line on one colour, as indices into `spans`.
///
/// A router serves a colour's transfers one after another. Any order that all routers and cores share is free of
/// deadlock, but from left to right each transfer would wait for its neighbour. So they go in rounds of spans that do
/// not overlap.
std::vector<size_t> inRounds(const std::vector<Interval>& spans);

}  // namespace waferloom::pe
