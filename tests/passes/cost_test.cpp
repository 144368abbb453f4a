// The cost model against published timing formulas. It adds an instruction's set-up to each, which these
// wafers therefore leave out.
#include <gtest/gtest.h>

#include "passes/cost/cycles.h"

namespace waferloom::testing {
namespace {

Wafer withoutSetup(std::string_view name) {
  Wafer wafer = loadWafer(name);
  wafer.fabricSetupCycles = 0;
  return wafer;
}

double lineReduceCycles(const Wafer& wafer, int64_t pes, int64_t words, std::optional<ReduceAlgorithm> algorithm = {}) {
  const BufferType terms = {
      {words}, ElementType::Float32, Layout{{.size = {pes, 1}}, {{{.partial = Combine::Sum}, {}}}}};
  return movementCost(wafer, terms, {{words}}, algorithm).reduceCycles;
}

TEST(CostModel, ALongReduceFollowsTheChainFormula) {
  // B + (2R + 2)(P - 1), with R = 2 (Luczynski et al., 2024).
  EXPECT_DOUBLE_EQ(lineReduceCycles(withoutSetup("wse2"), 16, 1000), 1000 + 6 * 15);
}

TEST(CostModel, AShortReduceOnALongLineFollowsTheTwoPhaseFormula) {
  // Published as 2B + (P - 1) + (2R + 1)(2 sqrt(P) - 2). One B of a short tile hides behind the farthest group's way.
  EXPECT_DOUBLE_EQ(lineReduceCycles(withoutSetup("wse2"), 256, 8, ReduceAlgorithm::TwoPhase), 8 + 255 + 5 * 30);
}

TEST(CostModel, AStarFollowsItsFormula) {
  // B (P - 1) + 2R + 1, and the hop from the nearest sender, which the formula leaves out.
  EXPECT_DOUBLE_EQ(lineReduceCycles(withoutSetup("wse2"), 16, 100, ReduceAlgorithm::Star), 100 * 15 + 5 + 1);
}

TEST(CostModel, TheCheapestReduceChangesWithTheLengthAsPublished) {
  const auto cheapest = [](int64_t words) { return cheapestReduce(loadWafer("wse2"), {512, words}); };
  EXPECT_EQ(cheapest(1), ReduceAlgorithm::Star);
  EXPECT_EQ(cheapest(16), ReduceAlgorithm::Tree);
  EXPECT_EQ(cheapest(512), ReduceAlgorithm::TwoPhase);
  EXPECT_EQ(cheapest(8192), ReduceAlgorithm::Chain);
}

TEST(CostModel, AStreamDownOneColumnIsALineBroadcast) {
  // B + P + 2R, where the line is the port and 40 PEs.
  const BufferType weights = {{500}, ElementType::Float32, Layout{{.size = {1, 40}}}};
  EXPECT_DOUBLE_EQ(movementCost(withoutSetup("wse2"), {{500}}, weights).total(), 500 + 41 + 4);
}

TEST(CostModel, AWideStreamIsBoundByTheLinksToExternalMemory) {
  const BufferType weights = {{750, 1 << 20}, ElementType::Float32, Layout{{.size = {750, 1}}, {{{.dims = {0}}, {}}}}};
  const double seconds = movementCost(loadWafer("wse2"), {weights.shape}, weights).total() / 850e6;
  EXPECT_NEAR(seconds * 1.2e12 / 8 / (750.0 * (1 << 20) * 4), 1, 1e-3);
}

TEST(CostModel, AProductTakesTheTimeOfItsFullestPe) {
  // Ten rows over four PEs: at most 3 x 8 instructions of 100 multiply-adds, each 16 + 100 / 0.5 cycles on wse3.
  const Computation product = {KernelKind::Product, Einsum::parse("ac,cb->ab").value(), {10, 100, 8}};
  EXPECT_DOUBLE_EQ(kernelCycles(loadWafer(), product, {{.size = {1, 4}}, {{{}, {.dims = {0}}}}}), 24 * 216);
}

}  // namespace
}  // namespace waferloom::testing
