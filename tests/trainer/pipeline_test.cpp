// The pipeline strategy: its values against the CPU, its time against the cycle engine, and its floor plans.
#include <random>

#include "ir/program/executable_file.h"
#include "ir/program/verify.h"
#include "passes/cost/stage_costs.h"
#include "passes/pe/traffic.h"
#include "tests/helpers/formula_model.h"

namespace waferloom::testing {
namespace {

BackendOptions asPipeline(BackendOptions options, std::optional<int64_t> stages, int64_t microBatch) {
  options.compile.strategy = Strategy::Pipeline;
  options.compile.stages = stages;
  options.compile.microBatch = options.validationMicroBatch = {MicroBatching::Mode::Pinned, microBatch};
  return options;
}

Program accumulateOf(const BackendOptions& options) {
  return loadExecutable(options.modelDir / "compile" / "train.wlx").programs.at(0);
}

std::vector<StageCost> stagesOf(const Program& program, const BackendOptions& options) {
  return stageCostsOf(program, estimate(program, options.compile.wafer), 1);
}

Task deepMlpTask(int64_t batchSize) {
  const auto config = readConfig<zoo::FcMnistConfig>(yaml("{hidden_sizes: [12, 48, 48, 48, 48], activation_fn: relu}"));
  return {zoo::factoryOf(config), [=](int step) {
            at::manual_seed(step);
            return Tensors{{"inputs", at::randn({batchSize, 1, 28, 28})},
                           {"labels", at::randint(10, {batchSize}, at::kInt)}};
          }};
}

/// Two residual blocks, and a skip from the first convolution past both.
Task skippingConvolutionsTask(bool mixesSamples = false) {
  at::manual_seed(0);
  Tensors parameters = {{"stem", at::randn({4, 3, 3, 3}) / 5}, {"head", at::randn({5, 4}) / 2}};
  for (const char* name : {"a1", "a2", "b1", "b2"}) parameters[name] = at::randn({4, 4, 3, 3}) / 6;
  const auto formula = [=](const Tensors& all) {
    const auto convolve = [&](const at::Tensor& x, const char* name) {
      return at::conv2d(x, all.at(name), {}, at::IntArrayRef(1), at::IntArrayRef(1));
    };
    const at::Tensor stem = convolve(all.at("images"), "stem").tanh();
    at::Tensor x = stem + convolve(convolve(stem, "a1").tanh(), "a2");
    if (mixesSamples) x = x - x.mean(0, true) * 0.5;
    x = x + convolve(convolve(x, "b1").tanh(), "b2");
    const at::Tensor logits = at::linear((x * stem).mean({2, 3}), all.at("head"));
    return Tensors{{"loss", at::cross_entropy_loss(logits, all.at("labels"))}};
  };
  return {FormulaModel::factory(parameters, formula), [](int step) {
            at::manual_seed(step);
            return Tensors{{"images", at::randn({8, 3, 6, 6})}, {"labels", at::randint(5, {8})}};
          }};
}

void expectStagesApartOnTheGrid(const std::vector<StageCost>& stages, const GridSize& grid) {
  std::set<std::pair<int64_t, int64_t>> taken;
  for (const auto& [origin, size] : stages | std::views::transform(&StageCost::rectangle))
    for (int64_t x = origin[kX]; x < origin[kX] + size[kX]; ++x)
      for (int64_t y = origin[kY]; y < origin[kY] + size[kY]; ++y) {
        ASSERT_TRUE(x >= 0 && y >= 0 && x < grid[kX] && y < grid[kY]) << x << ", " << y << " is off the grid";
        ASSERT_TRUE(taken.emplace(x, y).second) << "two stages have " << x << ", " << y;
      }
}

/// By the links that the wavelets take, not by the rectangles that the router books.
void expectNoLinkInTwoPhasesOfATurn(const Program& program, const BackendOptions& options) {
  std::map<std::tuple<int64_t, pe::Direction, size_t, size_t>, const Instruction*> owners;
  for (const PhaseBody& body : phasesOf(std::get<Repeat>(pipelineOf(program)->action)))
    walk(body.instructions, [&](const Instruction& instruction) {
      const auto* movement = std::get_if<Movement>(&instruction.action);
      if (movement == nullptr) return;
      for (const pe::Flow& flow :
           pe::flowsOf(program, *movement, options.compile.widestGrid(), options.compile.wafer, {}))
        for (size_t along = 0; along < flow.along.size(); ++along)
          for (size_t across = 0; across < flow.across.size(); ++across) {
            if (flow.along[along] * flow.across[across] == 0) continue;
            const Instruction* marker = body.instructions.data();
            ASSERT_EQ(owners.try_emplace({body.phase.turn, flow.direction, along, across}, marker).first->second,
                      marker);
          }
    });
  EXPECT_FALSE(owners.empty());
}

class PipelinedModels : public ::testing::TestWithParam<std::optional<GridSize>> {
 protected:
  void expectMatchesCpuIn(int64_t stages, const Task& task, int64_t microBatch) {
    const BackendOptions options = asPipeline(onCsx(folder_, GridSize{12, 10}, GetParam()), stages, microBatch);
    expectMatchesCpu(task, options, 5);
    EXPECT_EQ(std::ssize(stagesOf(accumulateOf(options), options)), stages);
  }

 private:
  ScratchFolder folder_;
};

TEST_P(PipelinedModels, AnMlpMatchesCpu) { expectMatchesCpuIn(6, deepMlpTask(24), 2); }

TEST_P(PipelinedModels, TheTinyGptWithItsTiedEmbeddingMatchesCpu) {
  ASSERT_TRUE(tinyGptConfig().shareEmbeddingWeights);
  expectMatchesCpuIn(6, gptTask(), 1);
}

TEST_P(PipelinedModels, ConvolutionsWithSkipsMatchCpu) { expectMatchesCpuIn(6, skippingConvolutionsTask(), 1); }

TEST_P(PipelinedModels, ABatchThatCannotBeSplitMatchesCpu) {
  expectMatchesCpuIn(4, skippingConvolutionsTask(/*mixesSamples=*/true), 8);
}

INSTANTIATE_TEST_SUITE_P(Pipeline, PipelinedModels,
                         ::testing::Values(GridSize{1, 1}, GridSize{3, 2}, std::optional<GridSize>()),
                         [](const auto& info) { return "block_" + (info.param ? toString(*info.param) : "default"); });

TEST(Pipeline, WhatTheSearchChoosesOnTheWholeWaferMatchesCpu) {
  const ScratchFolder folder;
  BackendOptions options = onCsx(folder);
  options.compile.strategy = Strategy::Pipeline;
  const Recipe recipe = recipeFor(gptTask(), kPlainSgd);
  expectSameTraining(train(recipe, gptTask(), options, 3), train(recipe, gptTask(), onCpu(), 3));
  EXPECT_GE(stagesOf(accumulateOf(options), options).size(), 2);
}

TEST(Pipeline, DropoutAndSixteenBitsGiveTheResultsOfWeightStreaming) {
  const ScratchFolder folder;
  const Task task = gptTask(tinyGptConfig(0.2), 12);
  Recipe recipe = recipeFor(task, kPlainSgd);
  const BackendOptions perPe = asPipeline(onCsx(folder, GridSize{10, 9}, GridSize{1, 1}), 5, 1);
  expectSameTraining(train(recipe, task, perPe, 2), train(recipe, task, onCsx(folder, GridSize{7, 5}), 2));

  // Sums in another order can round a few values the other way.
  recipe.precision.half = HalfType::Bfloat16;
  const History streamed = train(recipe, task, onCsx(folder, GridSize{7, 5}), 1);
  for (const BackendOptions& options : {perPe, asPipeline(onCycleEngine(folder, {10, 9}), 5, 1)})
    EXPECT_TRUE(areClose(train(recipe, task, options, 1).firstGradients, streamed.firstGradients, 0.02, 1e-6));
}

TEST(Pipeline, WeightsComeOnceAndEarlyStagesHoldMostMicroBatches) {
  const ScratchFolder folder;
  const Task task = deepMlpTask(32);
  const BackendOptions options = asPipeline(onCsx(folder, GridSize{12, 10}), 4, 2);
  train(recipeFor(task, kPlainSgd), task, options, 0);
  Program program = accumulateOf(options);
  walk(std::get<Repeat>(pipelineOf(program)->action).body, [&](const Instruction& instruction) {
    const Accesses accesses = accessesOf(instruction);
    for (const BufferId id : accesses.reads) {
      const Buffer& whole = program.buffers[program.wholeOf(id)];
      EXPECT_TRUE(!whole.isPersistent() || whole.isBatch) << whole.name;
    }
    for (const BufferId id : accesses.writes) EXPECT_NE(program.buffers[id].storage, Storage::External);
  });

  // The backward pass of stage s comes 2 (S - 1 - s) ticks after its forward pass. The batch arrives a tick before.
  const auto inFlight = stagesOf(program, options) | std::views::transform(&StageCost::inFlight);
  EXPECT_THAT(std::vector(inFlight.begin(), inFlight.end()), ::testing::ElementsAre(7, 4, 2, 1));

  for (Buffer& buffer : program.buffers) {
    if (buffer.type.copies == 1) continue;
    --buffer.type.copies;
    EXPECT_THAT(verify(program).value().message, ::testing::HasSubstr("after a later round has overwritten it"));
    ++buffer.type.copies;
  }
}

/// Its rates are those of the wafer alone.
BackendOptions timedPipeline(const ScratchFolder& folder, const GridSize& grid, int64_t stages, int64_t microBatch) {
  BackendOptions options = asPipeline(onCycleEngine(folder, grid), stages, microBatch);
  options.compile.wafer.pipelineStepOverheadSeconds = 0;
  options.compile.wafer.externalMemoryBytesPerSecond = 1e30;
  return options;
}

TEST(PipelineCycles, AnMlpAndTheTinyGptMatchCpu) {
  const ScratchFolder folder;
  expectMatchesCpu(deepMlpTask(16), timedPipeline(folder, {10, 8}, 5, 2), 2);
  expectMatchesCpu(gptTask(), timedPipeline(folder, {10, 8}, 5, 1), 2);
}

void expectOverlapAndAGoodEstimate(const std::function<Task(int64_t)>& taskOfBatch, int64_t microBatch,
                                   const GridSize& grid, int64_t stages) {
  constexpr int64_t kMicroBatches = 16;
  const ScratchFolder folder;
  const BackendOptions options = timedPipeline(folder, grid, stages, microBatch);
  const auto countedSeconds = [&](int64_t count) {
    const Task task = taskOfBatch(count * microBatch);
    const History history = train(recipeFor(task, kPlainSgd), task, options, 1);
    const double error = history.rates[1].value() / history.rates[0].value() - 1;
    fmt::print("{} stages on {}, {:2} micro-batches: the estimate is off by {:+.1f}%\n", stages, toString(grid), count,
               100 * error);
    EXPECT_NE(error, 0) << "the rate is still the estimate";
    EXPECT_NEAR(error, 0, 0.15);
    return static_cast<double>(count * microBatch) / history.rates[1].value();
  };
  const double secondsOfAll = countedSeconds(kMicroBatches);
  const double share = secondsOfAll / (kMicroBatches * countedSeconds(1));
  fmt::print("  They take {:.2f} of {} times one\n", share, kMicroBatches);
  EXPECT_LE(share, 0.5);
}

TEST(PipelineCycles, AnMlpsStagesOverlapAndTheEstimateIsWithin15Percent) {
  expectOverlapAndAGoodEstimate(deepMlpTask, 4, {8, 8}, 4);
  expectOverlapAndAGoodEstimate(deepMlpTask, 4, {16, 12}, 6);
}

TEST(PipelineCycles, TheTinyGptsStagesOverlapAndTheEstimateIsWithin15Percent) {
  const auto taskOfBatch = [](int64_t batch) { return gptTask(tinyGptConfig(), batch); };
  expectOverlapAndAGoodEstimate(taskOfBatch, 1, {8, 8}, 4);
  expectOverlapAndAGoodEstimate(taskOfBatch, 1, {16, 12}, 6);
}

void expectRandomPipelinesToBeSound(int firstSeed, int count) {
  for (int seed = firstSeed; seed < firstSeed + count; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    std::mt19937 generator(seed);
    const auto between = [&](int64_t low, int64_t high) { return std::uniform_int_distribution(low, high)(generator); };
    zoo::Gpt2Config config = tinyGptConfig();
    config.numHeads = between(1, 3);
    config.hiddenSize = config.numHeads * between(4, 7);
    config.filterSize = between(2, 40);
    config.vocabSize = between(2, 60);
    config.numHiddenLayers = between(1, 2);
    config.maxPositionEmbeddings = between(4, 11);
    config.shareEmbeddingWeights = between(0, 1) == 1;
    const GridSize grid = {between(3, 13), between(3, 13)};
    const int64_t stages = between(1, 7);
    const int64_t microBatch = between(1, 2);
    const int64_t batch = microBatch * between(1, 9);
    const Task task = seed % 4 == 3 ? skippingConvolutionsTask() : gptTask(config, batch);

    const ScratchFolder folder;
    const BackendOptions options =
        asPipeline(onCsx(folder, grid, GridSize{1, 1}), std::min<int64_t>(stages, 6), microBatch);
    const Recipe recipe = recipeFor(task, kPlainSgd);
    const History eager = train(recipe, task, onCpu(), 1);
    expectSameTraining(train(recipe, task, options, 1), eager);
    const Program program = accumulateOf(options);
    expectStagesApartOnTheGrid(stagesOf(program, options), grid);
    expectNoLinkInTwoPhasesOfATurn(program, options);

    BackendOptions counted = options;
    counted.engine = {.kind = EngineKind::Cycle};
    expectSameTraining(train(recipe, task, counted, 1), eager);
  }
}

TEST(Pipeline, RandomOnesMatchCpuAndKeepTheirStagesAndLinksApart) { expectRandomPipelinesToBeSound(0, 6); }
TEST(LongSweep, RandomPipelinesMatchCpuAndKeepTheirStagesAndLinksApart) { expectRandomPipelinesToBeSound(6, 60); }

}  // namespace
}  // namespace waferloom::testing
