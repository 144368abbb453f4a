// The placer on kernel models of the test's own, and the routing of transfers between what it has placed.
#include "passes/placer/placer.h"

#include <gmock/gmock.h>

#include <random>
#include <set>

#include "passes/pipeline/negotiation.h"
#include "simulator/host_threads.h"
#include "support/error.h"

namespace waferloom::placer {
namespace {

/// Its work is shared evenly by any rectangle of at least `leastArea`.
class DivisibleWork : public KernelModel {
 public:
  DivisibleWork(double work, int longestSide, int leastArea = 1, bool turns = true)
      : work_(work), longestSide_(longestSide), leastArea_(leastArea), turns_(turns) {}

  std::vector<Variant> variants(double timeLimit) const override {
    std::vector<Variant> found;
    for (int height = 1; height <= longestSide_; ++height)
      for (int width = 1; width <= longestSide_; ++width)
        if (const double time = work_ / (width * height); time <= timeLimit && width * height >= leastArea_) {
          found.push_back({width, height, time, {height, 0, 0}});
          break;
        }
    return found;
  }
  bool mayRotate() const override { return turns_; }

 private:
  double work_;
  int longestSide_;
  int leastArea_;
  bool turns_;
};

Problem chainOf(int width, int height, const std::vector<double>& works, const Weights& weights) {
  Problem problem = {.width = width, .height = height, .weights = weights};
  for (const double work : works) {
    const int number = static_cast<int>(problem.kernels.size());
    problem.kernels.push_back(
        {fmt::format("k{}", number), std::make_shared<DivisibleWork>(work, std::max(width, height))});
    if (number > 0) problem.wires.push_back({number - 1, number});
  }
  return problem;
}

Problem randomProblem(int seed) {
  std::mt19937 generator(seed);
  const auto between = [&](int low, int high) { return std::uniform_int_distribution(low, high)(generator); };
  Problem problem = {.width = between(5, 40), .height = between(5, 40)};
  problem.weights = {1, between(0, 4) / 2.0, 3.0 * between(0, 1)};
  for (int kernel = 0, count = between(1, 12); kernel < count; ++kernel) {
    problem.kernels.push_back(
        {"k", std::make_shared<DivisibleWork>(between(50, 9000), 40, between(1, 2), seed % 2 == 0)});
    for (int wire = kernel > 0 ? between(0, 2) : 0; wire > 0; --wire)
      problem.wires.push_back({between(0, kernel - 1), kernel, 1.0 * between(1, 3)});
  }
  return problem;
}

double scoreOf(const Problem& problem, const SearchOptions& options) {
  return problem.weights.scoreOf(measure(place(problem, options).plan, problem.wires));
}

TEST(Placer, RandomProblemsGetPlansWithoutOverlapOnTheGrid) {
  for (int seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    const Problem problem = randomProblem(seed);
    const Result result = place(problem, {.iterations = 20'000});
    ASSERT_EQ(result.plan.size(), problem.kernels.size());
    EXPECT_GE(measure(result.plan, problem.wires).time, result.timeBound * 0.999);
    std::set<std::pair<int, int>> taken;
    for (const Spot& spot : result.plan) {
      EXPECT_FALSE(spot.isRotated && seed % 2 == 1);
      for (int x = spot.x; x < spot.x + spot.width(); ++x)
        for (int y = spot.y; y < spot.y + spot.height(); ++y)
          ASSERT_TRUE(x >= 0 && y >= 0 && x < problem.width && y < problem.height && taken.emplace(x, y).second);
    }
  }
}

TEST(Placer, FillsAGridThatTheWorkDividesExactly) {
  // In rows of 7 and 5: widths 5 and 7, then 3, 4 and 5. No single row has whole widths.
  const Problem problem = chainOf(12, 12, {35, 49, 15, 20, 25}, {.time = 1});
  const Result result = place(problem, {.iterations = 200'000});
  EXPECT_DOUBLE_EQ(result.timeBound, 1);
  EXPECT_DOUBLE_EQ(measure(result.plan, {}).time, 1);
}

TEST(Placer, LaysAChainSideBySideWhereWiresAreDear) {
  // Each is one wide, so neighbours' centres are one apart; and 30 high, which leaves 60 / 30 of time.
  EXPECT_DOUBLE_EQ(scoreOf(chainOf(30, 30, {60, 60, 60, 60}, {1, 100, 10}), {.iterations = 100'000}), 2 + 3 * 100);
}

TEST(Placer, ASeedAndABudgetDecideThePlanOnAnyThreads) {
  const Problem problem = randomProblem(8);
  ASSERT_GT(problem.kernels.size(), 4);
  const auto corners = [&](int threads, uint64_t seed) {
    std::vector<std::array<int, 4>> found;
    HostThreads(threads).execute([&] {
      for (const Spot& spot : place(problem, {seed, 30'000}).plan)
        found.push_back({spot.x, spot.y, spot.width(), spot.height()});
    });
    return found;
  };
  EXPECT_EQ(corners(1, 5), corners(4, 5));
  EXPECT_NE(corners(1, 5), corners(1, 6));
}

TEST(Placer, AnOverdueSearchStillGivesAPlanAndSaysSo) {
  const Result result =
      place(chainOf(30, 30, {60, 900, 70}, {1, 1}), {.iterations = 1LL << 50, .timeLimitSeconds = 1e-9});
  EXPECT_TRUE(result.wasCutShort);
  EXPECT_EQ(result.plan.size(), 3);
}

TEST(Placer, NamesTheKernelThatHasNoRoom) {
  const auto refusal = [](int leastArea) {
    Problem problem = chainOf(4, 4, {10, 10, 10}, {});
    problem.kernels[1].model = std::make_shared<DivisibleWork>(10, 9, leastArea);
    try {
      place(problem, {.iterations = 1000});
    } catch (const Error& error) {
      return error.status() == Status::DoesNotFit ? std::string(error.what()) : "";
    }
    return std::string();
  };
  EXPECT_THAT(refusal(17), ::testing::StartsWith("k1 has no shape that fits"));
  EXPECT_THAT(refusal(15), ::testing::EndsWith("take 18 tiles, and the 4x4 grid has 16. The largest is k1, with 16"));
}

/// Every router on the way from each PE of the source to each of the destination.
std::set<std::array<int64_t, 2>> routersOf(const StageTransfer& transfer, bool columnsFirst) {
  const auto pesOf = [](const Rectangle& rectangle) {
    std::vector<std::array<int64_t, 2>> pes;
    for (int64_t x = rectangle.origin[kX]; x < rectangle.end(kX); ++x)
      for (int64_t y = rectangle.origin[kY]; y < rectangle.end(kY); ++y) pes.push_back({x, y});
    return pes;
  };
  std::set<std::array<int64_t, 2>> routers;
  for (const auto& from : pesOf(transfer.source))
    for (const auto& to : pesOf(transfer.destination)) {
      auto at = *routers.insert(from).first;
      for (const int axis : {columnsFirst ? kY : kX, columnsFirst ? kX : kY})
        while (at[axis] != to[axis]) {
          at[axis] += at[axis] < to[axis] ? 1 : -1;
          routers.insert(at);
        }
    }
  return routers;
}

TEST(Negotiation, NoRouterIsBookedTwiceInATurn) {
  for (int seed = 0; seed < 30; ++seed) {
    std::mt19937 generator(seed);
    const auto below = [&](int count) { return static_cast<int64_t>(generator() % count); };
    const auto anywhere = [&] { return Rectangle{{below(20), below(20)}, {1 + below(3), 1 + below(3)}}; };
    const auto cycles = [&] { return static_cast<double>(1 + below(100)); };
    std::vector<StageTransfer> transfers(1 + below(25));
    for (StageTransfer& transfer : transfers)
      transfer = {anywhere(), anywhere(), {cycles(), below(4) == 0 ? HUGE_VAL : cycles()}};
    const std::vector<Booking> bookings = negotiateRoutes(transfers);
    std::set<std::pair<int64_t, std::array<int64_t, 2>>> booked;
    for (size_t i = 0; i < transfers.size(); ++i) {
      EXPECT_LT(transfers[i].cycles.at(bookings[i].columnsFirst), HUGE_VAL);
      for (const auto& router : routersOf(transfers[i], bookings[i].columnsFirst))
        ASSERT_TRUE(booked.emplace(bookings[i].turn, router).second) << "seed " << seed;
    }
  }
}

TEST(Negotiation, OneWithAChoiceGivesWayRatherThanTakeAnotherTurn) {
  // Along its row, the first would cross the second's column. Down its column and then across, it passes below.
  const std::vector<Booking> bookings =
      negotiateRoutes({{{{0, 1}}, {{4, 4}}, {100, 110}}, {{{2, 0}}, {{2, 2}}, {50, HUGE_VAL}}});
  EXPECT_TRUE(bookings[0].columnsFirst);
  EXPECT_EQ(bookings[0].turn, bookings[1].turn);
}

}  // namespace
}  // namespace waferloom::placer
