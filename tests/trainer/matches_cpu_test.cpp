#include <random>

#include "tests/helpers/training.h"

namespace waferloom::testing {
namespace {

using OptionalSize = std::optional<GridSize>;
using GridAndBlock = std::tuple<OptionalSize, OptionalSize>;

std::string nameOf(const ::testing::TestParamInfo<GridAndBlock>& info) {
  const auto text = [](const OptionalSize& size) { return size ? toString(*size) : "default"; };
  return "grid_" + text(std::get<0>(info.param)) + "_block_" + text(std::get<1>(info.param));
}

class TinyGpt : public ::testing::TestWithParam<GridAndBlock> {};

TEST_P(TinyGpt, MatchesCpu) {
  const ScratchFolder folder;
  expectMatchesCpu(gptTask(), onCsx(folder, std::get<0>(GetParam()), std::get<1>(GetParam())));
}

INSTANTIATE_TEST_SUITE_P(Equivalence, TinyGpt,
                         ::testing::Combine(::testing::Values(GridSize{4, 4}, GridSize{7, 5}, OptionalSize()),
                                            ::testing::Values(GridSize{1, 1}, GridSize{3, 2}, OptionalSize())),
                         nameOf);

TEST(Equivalence, AnMlpOnOnePeMatchesCpu) {
  const ScratchFolder folder;
  expectMatchesCpu(mlpTask(), onCsx(folder, GridSize{1, 1}));
}

TEST(Equivalence, AGptSlicedToFitSmallSramMatchesCpu) {
  const ScratchFolder folder;
  for (const GridSize& block : {GridSize{1, 1}, GridSize{2, 3}}) {
    BackendOptions options = onCsx(folder, GridSize{7, 5}, block);
    options.compile.sramPressure = CompileOptions::kHighestSramPressure;
    expectMatchesCpu(gptTask(), options, 3);
  }
}

TEST(Equivalence, AGptWithOneSampleHeadAndPositionMatchesCpu) {
  const ScratchFolder folder;
  zoo::Gpt2Config config = tinyGptConfig();
  config.numHeads = 1;
  config.maxPositionEmbeddings = 1;
  Task task = gptTask(config, 1);
  task.batch = [](int step) { return zoo::nextTokenBatch(at::arange(step, step + 2, at::kInt).view({1, 2})); };
  expectMatchesCpu(task, onCsx(folder, GridSize{3, 3}, GridSize{1, 1}), 2);
}

void expectSameBits(const History& actual, const History& expected) {
  EXPECT_EQ(actual.losses, expected.losses);
  EXPECT_EQ(actual.rates, expected.rates);
  EXPECT_TRUE(areClose(actual.firstGradients, expected.firstGradients, 0, 0));
  EXPECT_TRUE(areClose(actual.weights.back(), expected.weights.back(), 0, 0));
}

void expectSameBitsOnAnyThreads(const Task& task, BackendOptions options, int steps) {
  const Recipe recipe = recipeFor(task, kAdamW);
  options.engine.threads = 1;
  const History alone = train(recipe, task, options, steps);
  for (const int threads : {2, 4}) {
    options.engine.threads = threads;
    expectSameBits(train(recipe, task, options, steps), alone);
  }
}

TEST(Determinism, BitsDoNotDependOnThreads) {
  const ScratchFolder folder;
  for (const OptionalSize& block : {OptionalSize({1, 1}), OptionalSize({3, 2}), OptionalSize()})
    expectSameBitsOnAnyThreads(gptTask(), onCsx(folder, GridSize{7, 5}, block), 20);
  expectSameBitsOnAnyThreads(mlpTask(), onCsx(folder, GridSize{1, 1}), 20);
}

TEST(Determinism, BitsDoNotDependOnThreadsWhenKernelsAreCutIntoPieces) {
  const ScratchFolder folder;
  zoo::Gpt2Config config = tinyGptConfig(0.1);
  config.hiddenSize = 96;
  config.filterSize = 384;
  config.maxPositionEmbeddings = 64;
  expectSameBitsOnAnyThreads(gptTask(config, 9), onCsx(folder), 3);
}

TEST(Determinism, DropoutDoesNotDependOnGridOrBlock) {
  const ScratchFolder folder;
  const Task task = gptTask(tinyGptConfig(0.2));
  const Recipe recipe = recipeFor(task, kPlainSgd);
  expectSameTraining(train(recipe, task, onCsx(folder, GridSize{7, 5}, GridSize{1, 1}), 3),
                     train(recipe, task, onCsx(folder, GridSize{9, 16}), 3));
}

class CycleTraining : public ::testing::TestWithParam<GridSize> {};

TEST_P(CycleTraining, MatchesCpu) {
  const ScratchFolder folder;
  for (const Task& task : {gptTask(), mlpTask()}) expectMatchesCpu(task, onCycleEngine(folder, GetParam()), 3);
}

TEST_P(CycleTraining, ValuesAndCyclesDoNotDependOnThreads) {
  const ScratchFolder folder;
  for (const Task& task : {gptTask(), mlpTask()})
    expectSameBitsOnAnyThreads(task, onCycleEngine(folder, GetParam()), 3);
}

TEST_P(CycleTraining, TheCostModelIsWithin15PercentOnTheWafer) {
  const ScratchFolder folder;
  BackendOptions options = onCycleEngine(folder, GetParam());
  options.compile.wafer.stepOverheadSeconds = 0;
  options.compile.wafer.externalMemoryBytesPerSecond = 1e30;
  for (const Task& task : {gptTask(), mlpTask()}) {
    const History history = train(recipeFor(task, kPlainSgd), task, options, 1);
    const double error = history.rates[1].value() / history.rates[0].value() - 1;
    fmt::print("The estimate is off by {:+.1f}%\n", 100 * error);
    EXPECT_NE(error, 0) << "the rate is still the estimate";
    EXPECT_NEAR(error, 0, 0.15);
  }
}

INSTANTIATE_TEST_SUITE_P(Cycle, CycleTraining, ::testing::Values(GridSize{4, 4}, GridSize{7, 5}, GridSize{16, 16}),
                         [](const auto& info) { return "grid_" + toString(info.param); });

TEST(Cycle, ASlicedGptWithDropoutMatchesTheFastEngineHoweverItIsStepped) {
  const ScratchFolder folder;
  const Task task = gptTask(tinyGptConfig(0.2));
  const Recipe recipe = recipeFor(task, kPlainSgd);
  BackendOptions options = onCycleEngine(folder, {7, 5});
  options.compile = {loadWafer("wse2"), GridSize{7, 5}, CompileOptions::kHighestSramPressure};
  const History counted = train(recipe, task, options, 2);
  expectSameTraining(counted, train(recipe, task, onCsx(folder, GridSize{9, 16}), 2));
  options.engine.runsAhead = false;
  expectSameBits(train(recipe, task, options, 2), counted);
}

void expectRandomGptsToMatchCpu(int firstSeed, int count) {
  for (int seed = firstSeed; seed < firstSeed + count; ++seed) {
    std::mt19937 generator(seed);
    const auto between = [&](int64_t low, int64_t high) { return std::uniform_int_distribution(low, high)(generator); };
    zoo::Gpt2Config config = tinyGptConfig();
    config.numHeads = between(1, 4);
    config.hiddenSize = config.numHeads * between(4, 9);
    config.filterSize = between(1, 50);
    config.vocabSize = between(2, 90);
    config.numHiddenLayers = between(1, 2);
    config.maxPositionEmbeddings = between(4, 17);
    config.shareEmbeddingWeights = between(0, 1) == 1;
    config.useBiasInOutput = between(0, 1) == 1;
    const GridSize grid = {between(4, 13), between(4, 13)};
    const GridSize block = between(0, 1) == 1 ? GridSize{1, 1} : GridSize{between(1, 6), between(1, 6)};
    SCOPED_TRACE("seed " + std::to_string(seed));
    const ScratchFolder folder;
    const Task task = gptTask(config, between(1, 6));
    expectMatchesCpu(task, onCsx(folder, grid, block), 2);
    expectMatchesCpu(task, onCycleEngine(folder, grid), 2);
  }
}

TEST(Equivalence, RandomGptsOnRandomGridsMatchCpu) { expectRandomGptsToMatchCpu(0, 6); }
TEST(LongSweep, RandomGptsOnRandomGridsMatchCpu) { expectRandomGptsToMatchCpu(6, 100); }

}  // namespace
}  // namespace waferloom::testing
