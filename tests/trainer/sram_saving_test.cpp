// Each way of saving SRAM is forced on a small grid, and must leave the numbers as they are.
#include <random>

#include "ir/program/executable_file.h"
#include "passes/pe/lowering.h"
#include "runtime/pe_census.h"
#include "tests/helpers/formula_model.h"
#include "tests/helpers/reports.h"

namespace waferloom::testing {
namespace {

using ::testing::HasSubstr;

/// On the fast engine with joined tiles and with every PE by itself, and on the cycle engine.
void expectAllEnginesToMatchCpu(const Task& task, BackendOptions options) {
  for (const std::optional<GridSize>& block :
       {std::optional<GridSize>(), std::optional(GridSize{2, 1}), std::optional(GridSize{1, 1})}) {
    options.engine.block = block;
    expectMatchesCpu(task, options, 3);
  }
  options.engine = {.kind = EngineKind::Cycle};
  expectMatchesCpu(task, options, 2);
}

/// Many narrow layers, so that no tensor is large enough to be cut into blocks.
Task deepGpt(double dropoutRate = 0) {
  zoo::Gpt2Config config = tinyGptConfig(dropoutRate);
  config.numHiddenLayers = 4;
  config.filterSize = config.vocabSize = 30;
  return gptTask(config);
}

/// Its scores and logits dwarf the rest. Neither 37 nor 101 divides into blocks.
Task longGpt(double dropoutRate = 0) {
  zoo::Gpt2Config config = tinyGptConfig(dropoutRate);
  config.hiddenSize = config.filterSize = 12;
  config.maxPositionEmbeddings = 37;
  config.vocabSize = 101;
  return gptTask(config, 2);
}

class SramSaving : public ::testing::Test {
 protected:
  BackendOptions whole(const Task& task, double share, double spillPrice = 1) const {
    BackendOptions options = onCsx(folder_, GridSize{4, 3});
    options.compile.microBatch.mode = MicroBatching::Mode::Whole;
    options.compile.spillPrice = spillPrice;
    return squeezed(recipeFor(task, kPlainSgd), task.batch(0), options, share);
  }
  BackendOptions split(int64_t size) const { return inMicroBatches(onCsx(folder_, GridSize{4, 3}), size); }

  ScratchFolder folder_;
};

TEST_F(SramSaving, RecomputingMatchesCpu) {
  const BackendOptions options = whole(deepGpt(), 0.4, kNeverSpill);
  expectAllEnginesToMatchCpu(deepGpt(), options);
  const nlohmann::json savings = reportIn(options)["sram_savings"];
  EXPECT_GT(savings["recomputed_share"], 0.05);
  EXPECT_EQ(savings["spilled_bytes"], 0);
  EXPECT_EQ(savings["loops_over_blocks"], 0);
}

TEST_F(SramSaving, SpillingMatchesCpu) {
  const BackendOptions options = whole(deepGpt(), 0.4, kAlwaysSpill);
  expectAllEnginesToMatchCpu(deepGpt(), options);
  const nlohmann::json savings = reportIn(options)["sram_savings"];
  EXPECT_EQ(savings["recomputed_share"], 0);
  EXPECT_GT(savings["spilled_bytes"], 0);
}

TEST_F(SramSaving, ASlowerLinkMeansMoreRecomputingAndLessSpilling) {
  BackendOptions options = whole(deepGpt(), 0.4);
  const Recipe recipe = recipeFor(deepGpt(), kPlainSgd);
  const nlohmann::json fast = compiled(recipe, deepGpt().batch(0), options)["sram_savings"];
  options.compile.wafer.externalLinkBytesPerSecond = 1e8;
  const nlohmann::json slow = compiled(recipe, deepGpt().batch(0), options)["sram_savings"];
  EXPECT_GT(slow["recomputed_share"], fast["recomputed_share"]);
  EXPECT_LT(slow["spilled_bytes"], fast["spilled_bytes"]);
}

TEST_F(SramSaving, AttentionAndTheLossInBlocksMatchCpu) {
  const BackendOptions options = whole(longGpt(), 0.3);
  expectAllEnginesToMatchCpu(longGpt(), options);
  std::set<std::string> inBlocks;
  for (const nlohmann::json report = reportIn(options); const nlohmann::json& kernel : report["kernels"])
    for (const char* op : {"_safe_softmax", "_softmax_backward_data", "_log_softmax"})
      if (kernel["rounds"] > 1 && kernel["op"].get<std::string>().find(op) != std::string::npos) inBlocks.insert(op);
  EXPECT_EQ(inBlocks.size(), 3);
}

TEST_F(SramSaving, KernelsThatAreTooLargeByThemselvesMatchCpu) {
  const BackendOptions options = whole(deepGpt(), 0.05);
  expectAllEnginesToMatchCpu(deepGpt(), options);
  EXPECT_GT(reportIn(options)["sram_savings"]["loops_over_blocks"], 20);
}

TEST_F(SramSaving, MicroBatchesMatchCpuAlsoWithAShorterLastOne) {
  for (const auto& [task, size] : {std::pair(gptTask(), 2), std::pair(gptTask(), 1), std::pair(mlpTask(), 3)}) {
    expectAllEnginesToMatchCpu(task, split(size));
    EXPECT_EQ(reportIn(split(size))["micro_batch_size"], size);
  }
}

TEST_F(SramSaving, DropoutDrawsTheSameMasksHoweverSramIsSaved) {
  const Task task = longGpt(0.2);
  const Recipe recipe = recipeFor(task, kPlainSgd);
  const History plain = train(recipe, task, onCsx(folder_, GridSize{9, 16}), 2);
  BackendOptions options = squeezed(recipe, task.batch(0), split(1), 0.3);
  expectSameTraining(train(recipe, task, options, 2), plain);
  EXPECT_GT(reportIn(options)["sram_savings"]["loops_over_blocks"], 0);
  options.engine.kind = EngineKind::Cycle;
  expectSameTraining(train(recipe, task, options, 2), plain);
}

TEST_F(SramSaving, SixteenBitTensorsTakeLessRoomAndSurviveEveryMovement) {
  const Task task = longGpt();
  Recipe recipe = recipeFor(task, kPlainSgd);
  const double widePeak = compiled(recipe, task.batch(0), onCsx(folder_, GridSize{4, 3}))["sram"]["peak_bytes_per_pe"];
  for (const HalfType half : {HalfType::Bfloat16, HalfType::Float16, HalfType::Cbfloat16}) {
    recipe.precision.half = half;
    if (half == HalfType::Cbfloat16) recipe.precision.lossScale = DynamicLossScale();
    const History plain = train(recipe, task, onCsx(folder_, GridSize{4, 3}), 1);
    EXPECT_LT(reportIn(split(1))["sram"]["peak_bytes_per_pe"], widePeak);
    BackendOptions options = squeezed(recipe, task.batch(0), split(1), 0.3);
    options.engine.block = GridSize{1, 1};
    const History fast = train(recipe, task, options, 1);
    options.engine = {.kind = EngineKind::Cycle};
    // Sums in another order can round a few values the other way. A key's bias has no gradient but that noise.
    const auto meaningful = [](Tensors gradients) {
      std::erase_if(gradients, [](const auto& entry) { return entry.first.ends_with("proj_k_dense_layer.bias"); });
      return gradients;
    };
    for (const History& history : {fast, train(recipe, task, options, 1)})
      EXPECT_TRUE(areClose(meaningful(history.firstGradients), meaningful(plain.firstGradients), 0.02, 0));
  }
}

TEST_F(SramSaving, TheCostModelIsWithin15PercentOfTheCycleEngine) {
  const std::array cases = {std::pair(deepGpt(), whole(deepGpt(), 0.4, kNeverSpill)),
                            std::pair(deepGpt(), whole(deepGpt(), 0.4, kAlwaysSpill)),
                            std::pair(longGpt(), whole(longGpt(), 0.3)), std::pair(gptTask(), split(2))};
  for (auto [task, options] : cases)
    for (const std::optional<HalfType>& half : {std::optional<HalfType>(), std::optional(HalfType::Bfloat16)}) {
      options.engine.kind = EngineKind::Cycle;
      options.compile.wafer.stepOverheadSeconds = 0;
      options.compile.wafer.externalMemoryBytesPerSecond = 1e30;
      Recipe recipe = recipeFor(task, kPlainSgd);
      recipe.precision.half = half;
      const History history = train(recipe, task, options, 1);
      const double error = history.rates[1].value() / history.rates[0].value() - 1;
      fmt::print("The estimate is off by {:+.1f}%\n", 100 * error);
      EXPECT_NEAR(error, 0, 0.15);
    }
}

TEST_F(SramSaving, TheDistinctPiecesAddUpToTheUnrolledProgram) {
  for (const auto& [task, options] : {std::pair(deepGpt(), whole(deepGpt(), 0.4, kAlwaysSpill)),
                                      std::pair(longGpt(), whole(longGpt(), 0.3)), std::pair(gptTask(), split(2))}) {
    compiled(recipeFor(task, kPlainSgd), task.batch(0), options);
    const Program program = loadExecutable(options.modelDir / "compile" / "train.wlx").programs.at(0);
    pe::Lowering unrolled(program, options.compile.wafer);
    for (const Instruction& instruction : program.body) unrolled.lower(instruction);
    const double hops = waveletHopsOf(std::move(unrolled.builder()).finishPiece());
    EXPECT_NEAR(verifyAsPe(program, options.compile.wafer).waveletHops / hops, 1, 1e-9);
  }
}

void expectSqueezedGptsToMatchCpu(int firstSeed, int count) {
  int fitting = 0;
  for (int seed = firstSeed; seed < firstSeed + count; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    std::mt19937 generator(seed);
    const auto between = [&](int64_t low, int64_t high) { return std::uniform_int_distribution(low, high)(generator); };
    zoo::Gpt2Config config = tinyGptConfig();
    config.numHeads = between(1, 3);
    config.hiddenSize = config.numHeads * between(4, 9);
    config.filterSize = between(8, 90);
    config.vocabSize = between(8, 150);
    config.maxPositionEmbeddings = between(8, 40);
    config.shareEmbeddingWeights = between(0, 1) == 1;
    const Task task = gptTask(config, between(1, 5));
    const Recipe recipe = recipeFor(task, kPlainSgd);
    const ScratchFolder folder;
    BackendOptions options = inMicroBatches(onCsx(folder, GridSize{between(2, 5), between(2, 5)}), between(1, 5));
    options.compile.spillPrice = std::array{kAlwaysSpill, 1.0, 50.0, kNeverSpill}.at(between(0, 3));
    options = squeezed(recipe, task.batch(0), options, static_cast<double>(between(10, 70)) / 100);
    const History eager = train(recipe, task, onCpu(), 2);
    try {
      for (const EngineOptions& engine :
           {EngineOptions(), EngineOptions{.block = GridSize{1, 1}}, EngineOptions{.kind = EngineKind::Cycle}}) {
        options.engine = engine;
        expectSameTraining(train(recipe, task, options, 2), eager);
      }
      ++fitting;
    } catch (const Error& error) {
      EXPECT_EQ(error.status(), Status::DoesNotFit) << error.what();
    }
  }
  EXPECT_GE(fitting, count * 3 / 4);
}

TEST(Equivalence, RandomGptsInTooLittleSramMatchCpu) { expectSqueezedGptsToMatchCpu(0, 4); }
TEST(LongSweep, RandomGptsInTooLittleSramMatchCpu) { expectSqueezedGptsToMatchCpu(4, 60); }

// ---- What a split must not change ----

/// Two samples of three tokens and two classes. Each token's logits are its row of `x` times `w`.
Task tokenTask(const at::Tensor& logits, const at::Tensor& labels) {
  const auto formula = [](const Tensors& all) {
    return Tensors{
        {"loss", at::cross_entropy_loss(all.at("x").matmul(all.at("w")).flatten(0, 1), all.at("labels").flatten())}};
  };
  return {FormulaModel::factory({{"w", at::eye(2)}}, formula),
          [=](int /*step*/) { return Tensors{{"x", logits}, {"labels", labels}}; }};
}

/// Logits with which class 0 has each of these losses.
at::Tensor logitsWithLosses(const std::vector<float>& losses) {
  const at::Tensor other = (at::tensor(losses).exp() - 1).log();
  return at::stack({at::zeros_like(other), other}, -1).view({2, 3, 2});
}

constexpr int64_t kIgnored = -100;

TEST_F(SramSaving, TheLossIsAMeanOverTokensAndNotAMeanOfMeans) {
  const Task task =
      tokenTask(logitsWithLosses({4, 9, 9, 1, 1, 1}), at::tensor({0L, kIgnored, kIgnored, 0L, 0L, 0L}).view({2, 3}));
  EXPECT_NEAR(train(recipeFor(task, kPlainSgd), task, split(1), 1).losses.front(), 1.75, 1e-6);
  expectAllEnginesToMatchCpu(task, split(1));
}

TEST_F(SramSaving, AMicroBatchWithoutAnyLabelChangesNothing) {
  const Task task = tokenTask(logitsWithLosses({9, 9, 9, 1, 2, 3}),
                              at::tensor({kIgnored, kIgnored, kIgnored, 0L, 0L, 0L}).view({2, 3}));
  EXPECT_NEAR(train(recipeFor(task, kPlainSgd), task, split(1), 1).losses.front(), 2, 1e-6);
  expectAllEnginesToMatchCpu(task, split(1));
}

Task taskOf(const FormulaModel::Formula& formula) {
  at::manual_seed(0);
  const Tensors batch = {{"x", at::randn({48, 20})}};
  return {FormulaModel::factory({{"w", at::randn({20, 20}) / 4}}, formula),
          [=](int /*step*/) { return Tensors(batch); }};
}

Task normalizedOverTheBatch() {
  return taskOf([](const Tensors& all) {
    const at::Tensor hidden = all.at("x").matmul(all.at("w"));
    return Tensors{{"loss", (hidden - hidden.mean(0)).tanh().square().mean()}};
  });
}

TEST_F(SramSaving, AModelThatMixesSamplesIsNotSplit) {
  const Task contrastive = taskOf([](const Tensors& all) {
    const at::Tensor hidden = all.at("x").matmul(all.at("w"));
    return Tensors{{"loss", hidden.matmul(hidden.t()).tanh().mean()}};
  });
  const Task logOfAMean =
      taskOf([](const Tensors& all) { return Tensors{{"loss", all.at("x").matmul(all.at("w")).exp().mean().log()}}; });
  const auto splitting = [&](const Task& task) {
    return [&] { compiled(recipeFor(task, kPlainSgd), task.batch(0), split(4)); };
  };
  const Task task = normalizedOverTheBatch();
  EXPECT_THAT(splitting(task), failsWith(Status::Unsupported, "aten::mean in module 'model' mixes the samples"));
  EXPECT_THAT(splitting(logOfAMean), failsWith(Status::Unsupported, "mixes the samples"));
  EXPECT_THAT(splitting(contrastive),
              failsWith(Status::Unsupported, "aten::mm in module 'model' relates each sample to the others"));

  const BackendOptions automatic =
      squeezed(recipeFor(task, kPlainSgd), task.batch(0), onCsx(folder_, GridSize{4, 3}), 0.7);
  expectMatchesCpu(task, automatic, 2);
  EXPECT_EQ(reportIn(automatic)["micro_batch_size"], 48);
  EXPECT_THAT(reportIn(automatic)["why_unsplit"].get<std::string>(), HasSubstr("mixes the samples"));
}

TEST_F(SramSaving, AMaximumOverTheSamplesIsThatOfAllMicroBatches) {
  const Task task = taskOf([](const Tensors& all) {
    const at::Tensor hidden = all.at("x").matmul(all.at("w"));
    const at::Tensor largest = (hidden.detach() - 9).amax() + all.at("x").amax(0).sum();
    return Tensors{{"loss", hidden.square().mean() + largest / 100}};
  });
  expectAllEnginesToMatchCpu(task, split(20));
}

TEST_F(SramSaving, StatisticsOfTheBatchAloneAreKnownBeforeItIsSplit) {
  const Task task = taskOf([](const Tensors& all) {
    const at::Tensor& x = all.at("x");
    return Tensors{
        {"loss", ((x - x.mean(0)) / x.amax(0)).matmul(all.at("w")).square().mean() + all.at("w").square().sum()}};
  });
  expectAllEnginesToMatchCpu(task, split(20));
}

}  // namespace
}  // namespace waferloom::testing
