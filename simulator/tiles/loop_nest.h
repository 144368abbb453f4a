#pragma once

#include <array>
#include <span>

#include "ir/program/box.h"

namespace waferloom {

/// Loops that step up to `Operands` views through a box together, innermost first. A loop that simply continues the one
/// inside it, for every view, is merged into it, so that the innermost runs are as long as they can be.
template <size_t Operands>
class LoopNest {
 public:
  using Offsets = std::array<int64_t, Operands>;
  struct Level {
    int64_t extent = 1;
    Offsets strides = {};
  };

  LoopNest(const Box& box, std::span<const View> views) : box_(box), views_(views) {
    for (size_t operand = 0; operand < views.size(); ++operand) {
      starts_[operand] = views[operand].origin;
      for (int dim = 0; dim < kMaxRank; ++dim) starts_[operand] += box.ranges[dim].begin * views[operand].strides[dim];
    }
  }

  Level levelOf(int dim) const {
    Level level{.extent = box_.ranges[dim].size()};
    for (size_t operand = 0; operand < views_.size(); ++operand) level.strides[operand] = views_[operand].strides[dim];
    return level;
  }

  static bool continues(const Level& outer, const Level& inner) {
    for (size_t operand = 0; operand < Operands; ++operand)
      if (outer.strides[operand] != inner.strides[operand] * inner.extent) return false;
    return true;
  }

  /// Adds a loop around the others. Merging stops at `longestRun`.
  void wrap(const Level& level, int64_t longestRun = std::numeric_limits<int64_t>::max()) {
    if (level.extent == 1) return;
    if (depth_ > 0 && continues(level, levels_[depth_ - 1]) &&
        levels_[depth_ - 1].extent <= longestRun / level.extent) {
      levels_[depth_ - 1].extent *= level.extent;
    } else {
      keep(level);
    }
  }

  /// Adds a loop as it is, even one of a single step.
  void keep(const Level& level) { levels_[depth_++] = level; }

  /// For a body that runs two levels itself: where they make little work, the longest loop becomes the second.
  void lengthenSecondLevel() {
    constexpr int64_t kLeastPoints = 1024;
    if (depth_ > 2 && levels_[0].extent * levels_[1].extent < kLeastPoints) {
      const auto longest = std::ranges::max_element(levels_.begin() + 1, levels_.begin() + depth_, {}, &Level::extent);
      std::rotate(levels_.begin() + 1, longest, longest + 1);
    }
  }

  /// Beyond the outermost loop, levels have a single step.
  const Level& level(int depth) const { return levels_[depth]; }

  /// Runs all loops but the `innerLevels` that `body` runs itself, giving it each operand's address.
  template <typename Body>
  void run(int innerLevels, const Body& body) const {
    runFrom(depth_ - 1, innerLevels, starts_, body);
  }

 private:
  template <typename Body>
  void runFrom(int depth, int innerLevels, Offsets addresses, const Body& body) const {
    if (depth < innerLevels) return body(addresses);
    for (int64_t step = 0; step < levels_[depth].extent; ++step) {
      runFrom(depth - 1, innerLevels, addresses, body);
      for (size_t operand = 0; operand < views_.size(); ++operand)
        addresses[operand] += levels_[depth].strides[operand];
    }
  }

  const Box& box_;
  std::span<const View> views_;
  Offsets starts_ = {};
  std::array<Level, kMaxRank> levels_;
  int depth_ = 0;
};

}  // namespace waferloom
