#include "passes/placer/annealing.h"

#include <spdlog/stopwatch.h>

#include "passes/placer/moves.h"

namespace waferloom::placer {
namespace {

/// Overflowing by a share of the area costs so many times that share of the score. The price rises during a run, so
/// that it can first pass through arrangements that do not fit.
constexpr double kFirstOverflowPrice = 1;
constexpr double kLastOverflowPrice = 20;
/// The temperature and that price change in so many steps.
constexpr int kLevels = 64;
constexpr int kMovesPerLookAtTheClock = 16;

struct State {
  Arrangement slots;
  FloorPlan plan;
  int64_t overflowArea = 0;
  double score = 0;
};

class Annealer {
 public:
  Annealer(const Problem& problem, double timeLimit, Dice dice)
      : problem_(problem),
        timeLimit_(timeLimit),
        dice_(dice),
        sizing_(problem, timeLimit),
        packer_(problem, sizing_),
        mover_(problem, sizing_, dice_) {}

  Candidate run(const Candidate* parent, Budget budget) {
    State present = parent != nullptr ? inherit(*parent) : startAfresh();
    std::optional<State> best;
    if (present.overflowArea == 0) best = present;
    const double scale = present.score;
    const double firstTemperature = scale * dice_.scale(5e-4, 1e-2);
    const double lastTemperature = scale * 2e-5;
    State next = present;
    const spdlog::stopwatch clock;
    int64_t moves = 0;
    for (int level = 0; level < kLevels; ++level) {
      const double progress = level / (kLevels - 1.0);
      const double temperature = firstTemperature * std::pow(lastTemperature / firstTemperature, progress);
      const double price = kFirstOverflowPrice * std::pow(kLastOverflowPrice / kFirstOverflowPrice, progress);
      const double endSeconds = budget.seconds * (level + 1) / kLevels;
      for (int64_t move = level; move < budget.moves; move += kLevels) {
        if (moves % kMovesPerLookAtTheClock == 0 && clock.elapsed().count() > endSeconds) break;
        ++moves;
        next.slots = present.slots;
        mover_.change(next.slots, present.plan);
        evaluate(next);
        if (next.overflowArea == 0 && (!best || next.score < best->score)) best = next;
        const double rise = costOf(next, price) - costOf(present, price);
        if (rise <= 0 || rise < -temperature * std::log(dice_.uniform())) std::swap(present, next);
      }
    }
    State& result = best && best->score <= costOf(present, kLastOverflowPrice) * 1.02 ? *best : present;
    for (Slot& slot : result.slots) slot.pinned = {};
    const double cost = costOf(result, kLastOverflowPrice);
    return {timeLimit_, std::move(result.slots), std::move(result.plan), result.overflowArea, cost, moves};
  }

 private:
  void evaluate(State& state) const {
    state.plan.resize(problem_.kernels.size());
    state.overflowArea = packer_.pack(state.slots, state.plan);
    state.score = problem_.weights.scoreOf(measure(state.plan, problem_.wires));
  }

  double costOf(const State& state, double overflowPrice) const {
    const double share = static_cast<double>(state.overflowArea) / problem_.width / problem_.height;
    return state.score * (1 + overflowPrice * share);
  }

  State inherit(const Candidate& parent) const {
    State state = {.slots = parent.slots};
    if (problem_.weights.adapter > 0)
      for (Slot& slot : state.slots)
        slot.pinned = sizing_.of(slot.kernel).withSplit(parent.plan[slot.kernel].variant.split);
    evaluate(state);
    return state;
  }

  /// The best of a few numbers of rows, the most of which would make the kernels square.
  State startAfresh() {
    const int mostRows = 1 + static_cast<int>(std::sqrt(2.0 * static_cast<double>(problem_.kernels.size())));
    std::optional<State> best;
    for (int tries = dice_.step(2 * mostRows); tries > 0; --tries) {
      State state = {.slots = mover_.start(dice_.step(mostRows))};
      evaluate(state);
      if (!best || costOf(state, kFirstOverflowPrice) < costOf(*best, kFirstOverflowPrice)) best = std::move(state);
    }
    return std::move(best).value();
  }

  const Problem& problem_;
  double timeLimit_;
  Dice dice_;
  Sizing sizing_;
  Packer packer_;
  Mover mover_;
};

}  // namespace

Candidate anneal(const Problem& problem, double timeLimit, const Candidate* parent, Budget budget, Dice dice) {
  return Annealer(problem, timeLimit, dice).run(parent, budget);
}

}  // namespace waferloom::placer
