#include "ir/program/layout.h"

#include <gtest/gtest.h>

#include <random>

namespace waferloom::testing {
namespace {

TEST(Layout, TenRowsOverFourPesDifferByAtMostOne) {
  const AxisLayout rows = {.dims = {0}};
  const std::vector<Interval> expected = {{0, 2}, {2, 5}, {5, 7}, {7, 10}};
  for (int64_t pe = 0; pe < 4; ++pe) EXPECT_EQ(rows.held({10, 8}, 4, {pe, pe + 1}), expected[pe]);
  EXPECT_EQ(rows.longestHeld({10, 8}, 4), 3);
}

TEST(Layout, AnOperandFollowsTheLeadingDimensionsOfASplit) {
  // Scores over (batch, query, key), split over (batch, query), with keys over (batch, key).
  const Layout placement = {.rectangle = {.size = {1, 7}}, .axes = {{{}, {.dims = {0, 1}}}}};
  EXPECT_EQ(toString(operandLayout(placement, {5, 13, 13}, {0, 2})), "1x7 at (0, 0), x [], y [0] spread 13");
  EXPECT_EQ(toString(resultLayout(placement, {5, 13, 13}, {2}, Combine::Max)), "1x7 at (0, 0), x [], y [] partial max");
}

TEST(Layout, EachPeHoldsWhatItsShareOfAKernelReadsAndNoMoreThanIsPlanned) {
  for (int seed = 0; seed < 2000; ++seed) {
    std::mt19937 generator(seed);
    const auto upTo = [&](int64_t highest) { return std::uniform_int_distribution<int64_t>(1, highest)(generator); };
    const Shape extents = {upTo(12), upTo(12)};
    const int64_t peCount = upTo(40);
    const AxisLayout work = {.dims = {0, 1}};
    const AxisLayout operand = {.dims = {0}, .spread = extents[1]};
    int64_t dealt = 0;
    for (int64_t pe = 0; pe < peCount; ++pe) {
      const Interval share = work.held(extents, peCount, {pe, pe + 1});
      const Interval held = operand.held(extents, peCount, {pe, pe + 1});
      ASSERT_LE(share.size(), work.longestHeld(extents, peCount));
      ASSERT_LE(held.size(), operand.longestHeld(extents, peCount));
      if (share.empty()) continue;
      ASSERT_EQ(share.begin, std::exchange(dealt, share.end));
      ASSERT_EQ(held, (Interval{share.begin / extents[1], (share.end - 1) / extents[1] + 1}));
    }
    ASSERT_EQ(dealt, elementCount(extents));
  }
}

}  // namespace
}  // namespace waferloom::testing
