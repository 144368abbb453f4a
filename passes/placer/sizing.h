// Sizing: each kernel's Pareto set of shapes under a time limit, arranged for the questions that packing asks.
#pragma once

#include <optional>
#include <span>

#include "passes/placer/problem.h"

namespace waferloom::placer {

/// The side of a kernel that has a bound. The other is made as thin as possible.
enum class Side : unsigned char { Width, Height };

struct Shape {
  const Variant* variant = nullptr;
  bool isRotated = false;
  int width = 0;
  int height = 0;
};

class ShapeSet {
 public:
  ShapeSet(const KernelModel& model, double timeLimit, const Problem& problem);
  /// Shapes point into it.
  ShapeSet(const ShapeSet&) = delete;
  ShapeSet& operator=(const ShapeSet&) = delete;

  /// Those that the area has room for, by split.
  std::span<const Variant> variants() const { return variants_; }
  std::span<const Variant> withSplit(const Split& split) const;
  int64_t leastArea() const { return leastArea_; }

  /// If no shape keeps to `bound`, the one that comes nearest.
  const Shape& thinnest(Side side, int bound) const { return thinnest_[static_cast<int>(side)][bound]; }
  /// Among some of its variants. Absent if none keeps to `bound`.
  std::optional<Shape> thinnestOf(std::span<const Variant> variants, Side side, int bound) const;

 private:
  std::vector<Shape> tabulate(Side side, int longest) const;

  std::vector<Variant> variants_;
  bool mayRotate_;
  int64_t leastArea_ = 0;
  std::array<std::vector<Shape>, 2> thinnest_;
};

/// The shapes of all kernels under one time limit.
class Sizing {
 public:
  Sizing(const Problem& problem, double timeLimit);

  const ShapeSet& of(int kernel) const { return *ofKernel_[kernel]; }
  /// The first that has no shape, if there is one.
  std::optional<int> shapelessKernel() const;
  int64_t leastArea() const;

 private:
  std::vector<std::shared_ptr<const ShapeSet>> ofKernel_;
};

/// The least time at which the kernels' smallest shapes add up to no more than the area, so that no placement is
/// faster. Absent if they never do.
std::optional<double> leastTime(const Problem& problem);

}  // namespace waferloom::placer
