#pragma once

#include <optional>
#include <ranges>
#include <vector>

#include "ir/program/pe_program.h"

namespace waferloom::pe {

/// Finds each PE's code and routes in a program, which lists them by sets of PEs.
///
/// A node is a PE or a port; they are numbered row by row. A lane is one colour of one node's router; lanes are
/// numbered by node, then by colour.
class Directory {
 public:
  /// The sets must lie within the program's area. Throws if a node has two codes, or two routes for one colour.
  explicit Directory(const Program& program);

  int64_t nodeCount() const { return std::ssize(codeOfNode_); }
  int64_t nodeAt(const Position& position) const { return area_.indexOf({}, position); }
  Position positionOf(int64_t node) const { return {node % area_.size[kX], node / area_.size[kX] + kPortRow}; }
  /// Absent beyond the edge.
  std::optional<int64_t> neighbor(int64_t node, Direction direction) const;

  /// An index into `Program::codes`.
  std::optional<int> codeOf(int64_t node) const {
    return codeOfNode_[node] == kNoCode ? std::nullopt : std::optional(codeOfNode_[node]);
  }

  /// For `nodeCount()` too, where it gives the number of lanes.
  int64_t firstLaneOf(int64_t node) const { return firstLanes_[node]; }
  auto lanesOf(int64_t node) const { return std::views::iota(firstLaneOf(node), firstLaneOf(node + 1)); }
  std::optional<int64_t> lane(int64_t node, int color) const;
  const Route& routeOf(int64_t lane) const { return program_.routes[routeOfLane_[lane]]; }
  /// `Route::inputs` and `Route::outputs`, worked out once.
  Directions inputsOf(int64_t lane) const { return ends_[routeOfLane_[lane]].first; }
  Directions outputsOf(int64_t lane) const { return ends_[routeOfLane_[lane]].second; }

 private:
  static constexpr int kNoCode = -1;

  void listCodes();
  void listRoutes();

  const Program& program_;
  Rectangle area_;
  std::vector<int> codeOfNode_;
  std::vector<int64_t> firstLanes_;
  std::vector<int> routeOfLane_;
  std::vector<std::pair<Directions, Directions>> ends_;
};

}  // namespace waferloom::pe
