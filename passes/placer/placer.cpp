// The slowest kernel sets the time, so the search fixes a time limit, lets every kernel shrink to it, and anneals the
// packing. Runs under many limits make a population, whose best members are annealed again under neighbouring limits.
#include "passes/placer/placer.h"

#include <oneapi/tbb/task_arena.h>
#include <spdlog/stopwatch.h>

#include <algorithm>
#include <limits>
#include <set>
#include <utility>

#include "passes/placer/annealing.h"
#include "passes/placer/sliding.h"
#include "support/arithmetic.h"
#include "support/error.h"
#include "support/parallel_for.h"
#include "support/text.h"

namespace waferloom::placer {
namespace {

constexpr double kNoLimit = std::numeric_limits<double>::infinity();
/// Fixed, so that the result does not depend on the number of threads.
constexpr int kRunsAtOnce = 8;

/// A topological order that follows each chain to its end. Ties go by the kernels' sizes, not by their numbers.
std::vector<int> flowOrder(const Problem& problem, const Sizing& sizing) {
  const int count = static_cast<int>(problem.kernels.size());
  std::vector<std::vector<int>> successors(count);
  std::vector<int> waitsFor(count);
  for (const Wire& wire : problem.wires) {
    successors[wire.from].push_back(wire.to);
    ++waitsFor[wire.to];
  }
  // Waiting for the fewest comes first, which also breaks a cycle.
  using Rank = std::tuple<int, int, double, size_t, int>;
  std::vector<Rank> ranks;
  for (int kernel = 0; kernel < count; ++kernel) {
    const double slowest = std::ranges::max(sizing.of(kernel).variants(), {}, &Variant::time).time;
    ranks.emplace_back(waitsFor[kernel], 0, slowest, successors[kernel].size(), kernel);
  }
  std::set<Rank> left(ranks.begin(), ranks.end());
  std::vector<int> order;
  while (!left.empty()) {
    order.push_back(std::get<4>(left.extract(left.begin()).value()));
    for (const int next : successors[order.back()]) {
      if (left.erase(ranks[next]) == 0) continue;
      --std::get<0>(ranks[next]);
      std::get<1>(ranks[next]) = -static_cast<int>(order.size());
      left.insert(ranks[next]);
    }
  }
  return order;
}

Problem renumbered(Problem problem, const std::vector<int>& order) {
  std::vector<int> numbers(order.size());
  const std::vector<Kernel> kernels = problem.kernels;
  for (int number = 0; number < std::ssize(order); ++number) {
    numbers[order[number]] = number;
    problem.kernels[number] = kernels[order[number]];
  }
  for (Wire& wire : problem.wires) wire = {numbers[wire.from], numbers[wire.to], wire.weight};
  std::ranges::sort(problem.wires, std::less());
  return problem;
}

class Population {
 public:
  Population(const Problem& problem, double timeBound, const SearchOptions& options, spdlog::stopwatch clock)
      : problem_(problem), timeBound_(timeBound), options_(options), dice_(options.seed), clock_(clock) {}

  /// Absent if nothing that it tried fits.
  std::optional<FloorPlan> evolve() {
    constexpr int64_t kMostGenerations = 40;
    constexpr int64_t kShortestRun = 2000;
    const int64_t generations =
        std::clamp<int64_t>(options_.iterations / kShortestRun / kRunsAtOnce, 1, kMostGenerations);
    const int64_t runsInTurn = generations * ceilDiv(kRunsAtOnce, tbb::this_task_arena::max_concurrency());
    const Budget budget = {std::max<int64_t>(1, options_.iterations / generations / kRunsAtOnce),
                           seconds_ / static_cast<double>(runsInTurn)};
    int64_t generation = climbLimits({budget.moves / 2, budget.seconds / 2}) / 2;
    if (!isOutOfTime()) findCommonTimes();
    for (; generation < generations && !isOutOfTime(); ++generation) {
      const double progress =
          std::max(static_cast<double>(generation) / static_cast<double>(generations), elapsedSeconds() / seconds_);
      std::ranges::stable_sort(members_, {}, &Candidate::cost);
      std::vector<Run> runs(kRunsAtOnce);
      for (Run& run : runs) run = breed(progress);
      runAll(runs, budget);
    }
    return slideTheBest();
  }

  bool wasCutShort() const { return wasCutShort_; }

 private:
  struct Run {
    double timeLimit = 0;
    const Candidate* parent = nullptr;
  };

  double elapsedSeconds() const { return clock_.elapsed().count(); }

  /// For one more generation, and for the sliding at the end.
  bool isOutOfTime() {
    const bool isLate = elapsedSeconds() + 2 * generationSeconds_ > seconds_;
    wasCutShort_ |= isLate;
    return isLate;
  }

  void runAll(const std::vector<Run>& runs, Budget budget) {
    const double startSeconds = elapsedSeconds();
    std::vector<Candidate> results(runs.size());
    const uint64_t key = dice_.bits();
    parallelFor(std::ssize(runs), [&](size_t i) {
      results[i] = anneal(problem_, runs[i].timeLimit, runs[i].parent, budget, Dice(random::bits(key, i)));
    });
    generationSeconds_ = elapsedSeconds() - startSeconds;
    // Each limit keeps its best that fits and its best that does not, so that no one of them crowds out the rest.
    for (Candidate& result : results) {
      moves_ += result.moves;
      wasCutShort_ |= result.moves < budget.moves;
      if (result.overflowArea == 0) bestScore_ = std::min(bestScore_, result.cost);
      const auto rival = std::ranges::find_if(members_, [&](const Candidate& member) {
        return member.timeLimit == result.timeLimit && (member.overflowArea == 0) == (result.overflowArea == 0);
      });
      if (rival == members_.end()) {
        members_.push_back(std::move(result));
      } else if (result.cost <= rival->cost) {
        *rival = std::move(result);
      }
    }
  }

  /// Tries ever higher limits, in growing steps, until the time alone would cost more than the best score. Returns how
  /// many generations that took.
  int64_t climbLimits(Budget budget) {
    constexpr int64_t kMostGenerations = 8;
    double limit = timeBound_;
    double step = 0.01;
    int64_t generation = 0;
    for (; generation < kMostGenerations && problem_.weights.time * limit < bestScore_; ++generation) {
      if (bestScore_ < kNoLimit && isOutOfTime()) break;
      std::vector<Run> runs(kRunsAtOnce);
      for (Run& run : runs) run.timeLimit = std::exchange(limit, limit * (1 + (step *= 1.12)));
      runAll(runs, budget);
    }
    return generation;
  }

  /// Rounding makes many shapes take exactly the same time. A limit at such a time gains most.
  void findCommonTimes() {
    constexpr int kSamples = 32;
    const double best = std::ranges::min(members_, {}, &Candidate::cost).timeLimit;
    const double highest = std::min(2 * best, bestScore_ / problem_.weights.time);
    const double lowest = std::max(timeBound_, best / 2);
    std::array<std::vector<double>, kSamples> times;
    parallelFor(kSamples, [&](int64_t sample) {
      const auto limitOf = [&](int64_t number) {
        return lowest * std::pow(highest / lowest, static_cast<double>(number) / kSamples);
      };
      const Sizing sizing(problem_, std::max(timeBound_, limitOf(sample + 1)));
      for (int kernel = 0; kernel < std::ssize(problem_.kernels); ++kernel)
        for (int height = problem_.height; height > 0; height = height * 7 / 8)
          if (const double time = sizing.of(kernel).thinnest(Side::Height, height).variant->time;
              time >= limitOf(sample))
            times[sample].push_back(time);
    });
    for (const std::vector<double>& some : times) commonTimes_.insert(commonTimes_.end(), some.begin(), some.end());
    std::ranges::sort(commonTimes_);
  }

  double limitNear(double limit) {
    const double factor = 1 + dice_.scale(0.01, limit < 1.25 * timeBound_ ? 0.1 : 0.5);
    const std::span near(std::ranges::lower_bound(commonTimes_, limit / factor),
                         std::ranges::upper_bound(commonTimes_, limit * factor));
    return std::max(timeBound_, near.empty() ? limit * factor : dice_.among(near));
  }

  /// The members are in order of cost. Early runs look around, and late ones stay with the best.
  Run breed(double progress) {
    constexpr double kMostParents = 16;
    const int choices =
        std::min(static_cast<int>(members_.size()), static_cast<int>(2 + kMostParents * (1 - progress)));
    const Candidate& parent = members_[dice_.step(choices) - 1];
    const double reached = std::max(timeBound_, measure(parent.plan, {}).time);
    return {.timeLimit = dice_.chance(0.6 - 0.3 * progress) ? limitNear(reached) : reached,
            .parent = dice_.chance(0.5 - 0.4 * progress) ? nullptr : &parent};
  }

  std::optional<FloorPlan> slideTheBest() {
    constexpr int64_t kIterationsPerSlide = 1000;
    std::erase_if(members_, [](const Candidate& member) { return member.overflowArea > 0; });
    if (members_.empty()) return std::nullopt;
    std::ranges::stable_sort(members_, {}, &Candidate::cost);
    members_.resize(std::min<size_t>(members_.size(), kRunsAtOnce));
    parallelFor(std::ssize(members_), [&](size_t i) {
      slideTogether(problem_, members_[i].plan, moves_ / kIterationsPerSlide, Dice(random::bits(options_.seed, i)));
      members_[i].cost = problem_.weights.scoreOf(measure(members_[i].plan, problem_.wires));
    });
    return std::ranges::min(members_, {}, &Candidate::cost).plan;
  }

  const Problem& problem_;
  double timeBound_;
  SearchOptions options_;
  Dice dice_;
  spdlog::stopwatch clock_;
  double seconds_ = options_.timeLimitSeconds.value_or(kNoLimit);
  double generationSeconds_ = 0;
  int64_t moves_ = 0;
  bool wasCutShort_ = false;
  std::vector<Candidate> members_;
  /// Of those that fit.
  double bestScore_ = kNoLimit;
  /// Ascending, each as often as it was met.
  std::vector<double> commonTimes_;
};

[[noreturn]] void refuseForLackOfRoom(const Problem& problem, const Sizing& smallest, std::string_view verdict) {
  int largest = 0;
  for (int kernel = 0; kernel < std::ssize(problem.kernels); ++kernel)
    if (smallest.of(kernel).leastArea() > smallest.of(largest).leastArea()) largest = kernel;
  const int64_t area = int64_t{problem.width} * problem.height;
  fail(Status::DoesNotFit,
       "{}: their smallest shapes take {} tiles, and the {}x{} grid has {}. The largest is {}, with {}", verdict,
       withCommas(smallest.leastArea()), problem.width, problem.height, withCommas(area), problem.kernels[largest].name,
       withCommas(smallest.of(largest).leastArea()));
}

}  // namespace

Result place(const Problem& problem, const SearchOptions& options) {
  if (problem.kernels.empty()) return {};
  const spdlog::stopwatch clock;
  const Sizing smallest(problem, kNoLimit);
  if (const std::optional<int> kernel = smallest.shapelessKernel())
    fail(Status::DoesNotFit, "{} has no shape that fits both its memory limit and the {}x{} grid",
         problem.kernels[*kernel].name, problem.width, problem.height);
  const std::optional<double> timeBound = leastTime(problem);
  if (!timeBound) refuseForLackOfRoom(problem, smallest, "the kernels do not fit");

  const std::vector<int> order = flowOrder(problem, smallest);
  const Problem ordered = renumbered(problem, order);
  Population population(ordered, *timeBound, options, clock);
  const std::optional<FloorPlan> plan = population.evolve();
  if (!plan)
    refuseForLackOfRoom(problem, smallest, "no way to pack the kernels was found, though a longer search may find one");
  Result result = {FloorPlan(order.size()), *timeBound, population.wasCutShort()};
  for (size_t i = 0; i < order.size(); ++i) result.plan[order[i]] = (*plan)[i];
  return result;
}

}  // namespace waferloom::placer
