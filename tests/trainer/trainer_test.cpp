#include "tests/helpers/runs.h"

namespace waferloom::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::Key;
using ::testing::Pair;

TEST(TrainingLoop, TheShortestLimitCountsAndStagesStartAtTheCheckpoint) {
  const auto stagesOf = [](const TrainingLoop& loop, int64_t startStep = 0) {
    const RunPlan plan = loop.plan(startStep, /*batchesPerEpoch=*/10, /*hasValidationData=*/true);
    std::vector<int64_t> ends(plan.stageCount());
    for (int64_t stage = 0; stage < plan.stageCount(); ++stage) ends[stage] = plan.endOfStage(stage);
    return ends;
  };
  EXPECT_THAT(stagesOf({}), ElementsAre(10));
  EXPECT_THAT(stagesOf({.numSteps = 5}, 3), ElementsAre(8));
  EXPECT_THAT(stagesOf({.numSteps = 5, .maxSteps = 6}, 3), ElementsAre(6));
  EXPECT_THAT(stagesOf({.numEpochs = 2, .stepsPerEpoch = 7, .gradAccumSteps = 2}, 3), ElementsAre(9));
  EXPECT_THAT(stagesOf({.maxSteps = 12, .evalFrequency = 4}, 3), ElementsAre(7, 11, 12));
  EXPECT_THAT(stagesOf({.maxSteps = 10, .evalFrequency = 0.35}), ElementsAre(4, 8, 10));
  EXPECT_THAT(stagesOf({.maxSteps = 2, .evalFrequency = 1}), ElementsAre(1, 2));
  EXPECT_THAT(stagesOf({.maxSteps = 2, .evalFrequency = 1.0}), ElementsAre(2));
  EXPECT_THAT([&] { stagesOf({.maxSteps = 3}, 3); }, failsWith(Status::InvalidInput, "already at step 3"));
  EXPECT_THAT([&] { stagesOf({.stepsPerEpoch = 11}); }, failsWith(Status::InvalidInput, "only 10 batches"));
  EXPECT_THAT([&] { stagesOf({.gradAccumSteps = 11}); }, failsWith(Status::InvalidInput, "only 10 batches"));
  EXPECT_THAT((TrainingLoop{.numSteps = 1, .numEpochs = 1}).mistake().value(), ::testing::HasSubstr("not both"));
}

class HookRecorder final : public Callback {
 public:
  std::string calls;

  // clang-format off
#define NOTE(hook, ...) void hook(Trainer& __VA_OPT__(,) __VA_ARGS__) override { calls += #hook " "; }
  NOTE(preSetup) NOTE(setup) NOTE(postSetup) NOTE(finalize)
  NOTE(onEnterFit, ExitStack&) NOTE(onFitStart, DataLoader&) NOTE(onFitEnd)
  NOTE(onBeforeLoadCheckpoint, const std::optional<std::filesystem::path>&)
  NOTE(preprocessCheckpoint, State&) NOTE(onLoadCheckpoint, const State&)
  NOTE(onSaveCheckpoint, State&) NOTE(postprocessCheckpoint, State&)
  NOTE(onAfterSaveCheckpoint, const std::filesystem::path&)
  NOTE(onEnterTrain, ExitStack&) NOTE(onTrainStart) NOTE(onTrainEnd)
  NOTE(onTrainBatchStart, const Tensors&) NOTE(onTrainBatchEnd, const Tensors&, const Tensors&)
  NOTE(onTrainStepStart, const Tensors&) NOTE(onTrainStepEnd)
  NOTE(onBeforeForward, Tensors&) NOTE(onAfterForward, Tensors&, const Tensors&)
  NOTE(onBeforeBackward, const Tensors&) NOTE(onAfterBackward, const Tensors&)
  NOTE(onBeforeOptimizerStep) NOTE(onAfterOptimizerStep) NOTE(onBeforeOptimizerZeroGrad) NOTE(onAfterOptimizerZeroGrad)
  NOTE(onBeforeSchedulerStep, const Scheduler&) NOTE(onAfterSchedulerStep, const Scheduler&)
  NOTE(onEnterValidateAll, ExitStack&) NOTE(onEnterValidate, ExitStack&) NOTE(runValidation, bool)
  NOTE(onValidateStart, const DataLoader&) NOTE(onValidateEnd)
  NOTE(onValidateBatchStart, const Tensors&) NOTE(onValidateBatchEnd, const Tensors&, const Tensors&)
  NOTE(onValidateStepStart, const Tensors&) NOTE(onValidateStepEnd, const Tensors&, const Tensors&)
  NOTE(onTrainException, const std::exception&) NOTE(onValidateException, const std::exception&)
  NOTE(onFitException, const std::exception&)
#undef NOTE
  // clang-format on
};

class Fit : public OnEachDevice {};

TEST_P(Fit, HooksComeInModelZoosOrderAndThoseOfTheStepAreTracedOnce) {
  const auto recorder = std::make_shared<HookRecorder>();
  TrainerOptions run = countingRun(options(), {.numSteps = 2, .evalSteps = 1});
  run.schedulers = {Scheduler("ConstantLR", {{"learning_rate", 1}})};
  run.checkpoint.steps = 5;
  run.callbacks = {recorder};
  Trainer(run).fit(countingLoader(3), {countingLoader(3)});

  const std::string trainStep =
      "onTrainStepStart onBeforeForward onAfterForward onBeforeBackward onAfterBackward onBeforeOptimizerStep "
      "onAfterOptimizerStep onBeforeOptimizerZeroGrad onAfterOptimizerZeroGrad onBeforeSchedulerStep "
      "onAfterSchedulerStep onTrainStepEnd ";
  const std::string validateStep = "onValidateStepStart onBeforeForward onAfterForward onValidateStepEnd ";
  const bool isEager = GetParam() == DeviceKind::Cpu;
  EXPECT_EQ(
      std::exchange(recorder->calls, ""),
      fmt::format("preSetup setup postSetup onEnterFit onBeforeLoadCheckpoint onFitStart {0}onEnterTrain onTrainStart "
                  "onTrainBatchStart {1}onTrainBatchEnd onTrainBatchStart {1}onTrainBatchEnd onSaveCheckpoint "
                  "postprocessCheckpoint onAfterSaveCheckpoint onTrainEnd onEnterValidateAll onBeforeLoadCheckpoint "
                  "onEnterValidate onBeforeLoadCheckpoint onValidateStart onValidateBatchStart {2}onValidateBatchEnd "
                  "onValidateEnd runValidation onFitEnd finalize ",
                  isEager ? "" : trainStep + validateStep, isEager ? trainStep : "", isEager ? validateStep : ""));

  const DataLoader broken(std::make_shared<TensorDataset>(Tensors{{"w_gradient", at::full({1}, std::nan(""))}}), 1);
  EXPECT_THAT([&] { Trainer(run).fit(countingLoader(3), {broken}); },
              failsWith(Status::RunFailed, "nan in validation batch 1 after step 4"));
  EXPECT_THAT(recorder->calls,
              ::testing::HasSubstr("onBeforeLoadCheckpoint preprocessCheckpoint onLoadCheckpoint onFitStart"));
  EXPECT_THAT(recorder->calls, ::testing::EndsWith("onValidateException onFitException finalize "));
}

TEST_P(Fit, TheDataIsOneStreamAndValidationFollowsEveryStage) {
  TrainerOptions run = countingRun(options(), {.maxSteps = 5, .evalFrequency = 2, .evalSteps = 3});
  run.logging.logSteps = 3;
  const std::shared_ptr<Journal> journal = Journal::addTo(run);
  Trainer trainer(run);
  trainer.fit(countingLoader(3), {countingLoader(2), countingLoader(4, 2)});
  // The gradients are 1, 2, 3, 1, 2, and each loss is the weight times the batch's sum.
  EXPECT_EQ(onlyWeight(trainer), -9);
  EXPECT_THAT((*journal)["loss"], ElementsAre(Pair(3, -3 * 3), Pair(5, -7 * 2)));
  EXPECT_THAT((*journal)["validate_0/loss"],
              ElementsAre(Pair(2, -3 * 4 / 3.0), Pair(4, -7 * 4 / 3.0), Pair(5, -9 * 4 / 3.0)));
  EXPECT_EQ((*journal)["validate_1/loss"].at(5), -9 * (3 + 7 + 3) / 3.0);
  EXPECT_EQ(trainer.validate(countingLoader(5, 5), std::nullopt), -9 * 15);
}

TEST_P(Fit, AccumulatedBatchesMakeTheStepOfTheirUnion) {
  const auto runWith = [&](int64_t batchSize, int64_t parts) {
    zoo::Gpt2Config config = tinyGptConfig();
    config.lossScaling = "batch_size";
    config.lossWeight = 0.1;
    TrainerOptions run = {.model = gptTask(config).model,
                          .optimizer = Optimizer("SGD", {{"lr", 0.1}}),
                          .loop = {.maxSteps = 3, .gradAccumSteps = parts},
                          .seed = 1,
                          .backend = options()};
    const std::shared_ptr<Journal> journal = Journal::addTo(run);
    Trainer trainer(run);
    trainer.fit(tokenLoader(20, batchSize), {tokenLoader(4, 2)});
    Tensors results = trainer.backend().weights();
    for (const char* name : {"loss", "validate_0/loss"}) results[name] = at::full({}, (*journal)[name].at(3));
    return results;
  };
  EXPECT_TRUE(areClose(runWith(2, 3), runWith(6, 1), 0, 5e-6));
}

TEST(Accumulation, TheEstimateCountsEachBatchAndOneUpdate) {
  const ScratchFolder folder;
  const auto estimateWith = [&](int64_t parts) {
    Trainer({.model = gptTask().model,
             .optimizer = Optimizer("AdamW"),
             .loop = {.maxSteps = 1, .gradAccumSteps = parts},
             .seed = 1,
             .backend = onCsx(folder, GridSize{7, 5})})
        .fit(tokenLoader(20, 5));
    return Settings::parse(readFile(folder.path() / "report/train.json"))["estimate"];
  };
  const Settings one = estimateWith(1);
  const Settings three = estimateWith(3);
  EXPECT_DOUBLE_EQ(three["seconds"]["compute"], 3 * one["seconds"]["compute"].get<double>());
  EXPECT_EQ(three["seconds"]["off_wafer"], one["seconds"]["off_wafer"]);
  EXPECT_DOUBLE_EQ(three["samples_per_second"], 15 / three["step_seconds"].get<double>());
  // Three products for each of the forward pass's, as tests/trainer/placement_test.cpp counts them.
  EXPECT_EQ(three["multiply_adds"], 3 * 3 * 65 * (2 * (4 * 30 * 30 + 2 * 30 * 120 + 2 * 13 * 30) + 30 * 256));
}

// R06 of the reported faults: a seed that is frozen into the graph.
TEST_P(Fit, EachDropoutHasANewMaskAtEachStepWhichBackwardUsesAndARerunRepeats) {
  class MaskKeeper final : public Callback {
   public:
    std::vector<at::Tensor> masks;
    std::vector<at::Tensor> gradients;

    void onAfterForward(Trainer& trainer, Tensors& outputs, const Tensors& /*batch*/) override {
      trainer.afterStep(outputs,
                        [this](const Tensors& values) { masks.insert(masks.end(), {values.at("a"), values.at("b")}); });
    }
    void onBeforeOptimizerStep(Trainer& trainer) override {
      for (const Parameter& parameter : trainer.learner().parameters())
        trainer.afterStep({{"", parameter.value.grad()}},
                          [this](const Tensors& values) { gradients.push_back(values.at("")); });
    }
  };
  const auto masksOf = [&](uint64_t seed) {
    const auto keeper = std::make_shared<MaskKeeper>();
    const ModelFactory model =
        FormulaModel::factory({{"a", at::ones({1, 4096})}, {"b", at::ones({1, 4096})}}, [](const Tensors& all) {
          const at::Tensor a = at::dropout(all.at("a") * all.at("x"), 0.5, true);
          const at::Tensor b = at::dropout(all.at("b") * all.at("x"), 0.5, true);
          return Tensors{{"a", a}, {"b", b}, {"loss", (a + b).sum()}};
        });
    Trainer({.model = model,
             .optimizer = Optimizer("SGD", {{"lr", 0}}),
             .loop = {.maxSteps = 2},
             .callbacks = {keeper},
             .seed = seed,
             .backend = options()})
        .fit({std::make_shared<TensorDataset>(Tensors{{"x", at::ones({1, 4096})}}), 1});
    EXPECT_TRUE(at::cat(keeper->gradients).equal(at::cat(keeper->masks)));
    return at::cat(keeper->masks);
  };
  const at::Tensor masks = masksOf(1);
  ASSERT_EQ(masks.size(0), 4);
  EXPECT_TRUE(((masks == 0) | (masks == 2)).all().item<bool>());
  for (int first = 0; first < 4; ++first)
    for (int second = 0; second < first; ++second)
      EXPECT_NEAR((masks[first] == masks[second]).sum().item<double>(), 2048, 150);
  EXPECT_TRUE(masksOf(1).equal(masks));
  EXPECT_FALSE(masksOf(2).equal(masks));
}

TEST_P(Fit, ACallbackCanChangeTheGradientsAndStopTheRun) {
  class Meddler final : public Callback {
    void onBeforeOptimizerStep(Trainer& trainer) override { trainer.learner().parameters()[0].value.grad().mul_(10); }
    void onTrainBatchEnd(Trainer& trainer, const Tensors& /*outputs*/, const Tensors& /*batch*/) override {
      if (trainer.globalStep() == 2) trainer.stop();
    }
  };
  TrainerOptions run = countingRun(options(), {.maxSteps = 9});
  run.precision.maxGradientValue = 15;
  run.checkpoint.steps = 5;
  run.callbacks = {std::make_shared<Meddler>()};
  Trainer trainer(run);
  trainer.fit(countingLoader(9));
  EXPECT_EQ(onlyWeight(trainer), -25);
  EXPECT_THAT(trainer.checkpoints().list(), ElementsAre(options().modelDir / "checkpoint_2.mdl"));
}

TEST_P(Fit, GoesOnInMemoryWithOtherBatchesAndWithoutTheGradientsOfAFailedStep) {
  Trainer trainer(countingRun(options(), {.numSteps = 1}));
  trainer.fit(countingLoader(2, 2));
  const DataLoader broken(std::make_shared<TensorDataset>(Tensors{{"w_gradient", at::full({1}, std::nan(""))}}), 1);
  EXPECT_THAT([&] { trainer.fit(broken); }, failsWith(Status::RunFailed, "the loss is nan at step 2"));
  trainer.fit(countingLoader(3, 3));
  EXPECT_EQ(trainer.globalStep(), 2);
  EXPECT_EQ(onlyWeight(trainer), -9);
}

TEST_P(Fit, MonitorsLogTheInputsAndTheLossScaleAndNameANan) {
  TrainerOptions run = countingRun(options(), {.numSteps = 2});
  run.precision = {.half = HalfType::Float16, .lossScale = DynamicLossScale{.initial = 8}};
  run.callbacks = {std::make_shared<LogInputSummaries>(), std::make_shared<NaNChecker>()};
  const std::shared_ptr<Journal> journal = Journal::addTo(run);
  const DataLoader loader(
      std::make_shared<TensorDataset>(Tensors{{"w_gradient", at::tensor({1.0F, 4.0F, 2.0F, std::nanf("")})}}), 2);
  EXPECT_THAT([&] { Trainer(run).fit(loader); },
              failsWith(Status::RunFailed, "the input 'w_gradient' has 1 NaN(s) at step 2"));
  EXPECT_THAT((*journal)["input/w_gradient/mean"], ElementsAre(Pair(1, 2.5)));
  EXPECT_THAT((*journal)["loss_scale"], ElementsAre(Pair(1, 8)));
  EXPECT_THAT((*journal)["loss"], ElementsAre(Key(1)));
}

INSTANTIATE_TEST_SUITE_P(OnBothDevices, Fit, bothDevices(), Fit::nameOf);

TEST(Passes, CannotTakeTheNameOfTheState) {
  const ScratchFolder folder;
  Trainer trainer(countingRun({.modelDir = folder.path()}, {}));
  for (const char* name : {"model", "init", "optimizer.model", "../eval", ""})
    EXPECT_THAT([&] { trainer.backend().prepareForward(name, countingLoader(1).example(), {"loss"}); },
                failsWith(Status::InvalidInput, "a pass cannot be named"));
}

TEST(Metrics, WeighHitsAndCountOnlyWeightsAboveZero) {
  const auto valueOf = [](Metric& metric) {
    for (const Tensors& terms : metric.takeTerms()) metric.add(terms);
    return metric.value();
  };
  const at::Tensor labels = at::tensor({1, 2, 3, 4});
  const at::Tensor weights = at::tensor({0.5F, 1.0F, 1.0F, 0.0F});
  AccuracyMetric accuracy("accuracy");
  accuracy.update(labels, at::tensor({1, 2, 0, 4}), weights);
  accuracy.update(labels, at::tensor({1, 0, 0, 0}));
  EXPECT_EQ(valueOf(accuracy), (1.5 + 1) / (3 + 4));
  PerplexityMetric perplexity("perplexity");
  perplexity.update(labels, at::full({}, 6.0), weights);
  EXPECT_DOUBLE_EQ(valueOf(perplexity), std::exp(2));
  EXPECT_THAT([&] { accuracy.update(labels, labels.view({4, 1})); }, failsWith(Status::InvalidInput, "[4, 1]"));
}

}  // namespace
}  // namespace waferloom::testing
