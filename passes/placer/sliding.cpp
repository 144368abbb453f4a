#include "passes/placer/sliding.h"

#include <algorithm>

namespace waferloom::placer {
namespace {

/// Moves a run of kernels, and with them all that they run into.
void push(FloorPlan& plan, int first, int end, int Spot::* coordinate, int distance) {
  std::vector<int> moved;
  std::vector<int> still;
  for (int kernel = 0; kernel < std::ssize(plan); ++kernel)
    (kernel >= first && kernel < end ? moved : still).push_back(kernel);
  for (size_t next = 0; next < moved.size(); ++next) {
    Spot& spot = plan[moved[next]];
    spot.*coordinate += distance;
    std::erase_if(still, [&](int other) {
      const bool isHit = spot.overlaps(plan[other]);
      if (isHit) moved.push_back(other);
      return isHit;
    });
  }
}

/// Returns whether it then lies within the area.
bool moveToCorner(const Problem& problem, FloorPlan& plan) {
  const int left = std::ranges::min(plan, {}, &Spot::x).x;
  const int top = std::ranges::min(plan, {}, &Spot::y).y;
  bool fits = true;
  for (Spot& spot : plan) {
    spot.x -= left;
    spot.y -= top;
    fits &= spot.x + spot.width() <= problem.width && spot.y + spot.height() <= problem.height;
  }
  return fits;
}

}  // namespace

void slideTogether(const Problem& problem, FloorPlan& plan, int64_t tries, Dice dice) {
  constexpr int kLongestStep = 32;
  const int count = static_cast<int>(plan.size());
  moveToCorner(problem, plan);
  double length = measure(plan, problem.wires).wireLength;
  for (FloorPlan next; tries > 0; --tries) {
    next = plan;
    const int size = dice.step(count);
    const int first = std::clamp(dice.below(count + size) - size, 0, count - size);
    push(next, first, first + size, dice.chance(0.5) ? &Spot::x : &Spot::y, dice.sign() * dice.step(kLongestStep));
    const double nextLength = measure(next, problem.wires).wireLength;
    if (nextLength > length || !moveToCorner(problem, next)) continue;
    std::swap(plan, next);
    length = nextLength;
  }
}

}  // namespace waferloom::placer
