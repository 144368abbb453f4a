// Saving and resuming runs. R11 to R18 are rows of a list of faults reported against similar tools.
#include <highfive/highfive.hpp>

#include "tests/helpers/runs.h"

namespace waferloom::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;

std::vector<std::string> checkpointNamesIn(const fs::path& folder) {
  std::vector<std::string> names;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder))
    if (entry.path().filename().string().find(".mdl") != std::string::npos) names.push_back(entry.path().filename());
  std::ranges::sort(names);
  return names;
}

void expectSameState(const fs::path& actual, const fs::path& expected) {
  const State first = openStateFile(actual).state;
  const State second = openStateFile(expected).state;
  EXPECT_EQ(first.toSettings(), second.toSettings());
  EXPECT_TRUE(areClose(tensorsOf(first), tensorsOf(second), 0, 0));
}

Scheduler warmUp(double top = 0.1) {
  return {"LinearLR", {{"initial_learning_rate", 0}, {"end_learning_rate", top}, {"total_iters", 4}}};
}

TrainerOptions gptRun(const BackendOptions& backend, int64_t maxSteps, double dropoutRate = 0) {
  return {.model = gptTask(tinyGptConfig(dropoutRate)).model,
          .optimizer = Optimizer("AdamW", {{"weight_decay", 0.1}}),
          .schedulers = {warmUp(1e-3)},
          .precision = {.maxGradientNorm = 1},
          .loop = {.maxSteps = maxSteps},
          .callbacks = {std::make_shared<LogOptimizerParamGroup>()},
          .seed = 1,
          .backend = backend,
          .checkpoint = {.steps = 100}};
}

class Resume : public OnEachDevice {
 protected:
  /// With shuffled data and dropout, in runs that end at these steps. Returns the losses and rates.
  std::array<Journal::Series, 2> runUntil(const std::vector<int64_t>& ends,
                                          const std::function<void(TrainerOptions&)>& adjust) const {
    const auto journal = std::make_shared<Journal>();
    for (const int64_t end : ends) {
      TrainerOptions run = gptRun(options(std::to_string(ends.front())), end, /*dropoutRate=*/0.2);
      run.loggers = {journal};
      // A resumed run has the checkpoint's seed, whatever it is given.
      if (end != ends.front()) run.seed = 99;
      adjust(run);
      Trainer(run).fit(tokenLoader(15, 3, /*shuffleSeed=*/4), {tokenLoader(3, 3)});
    }
    return {(*journal)["loss"], (*journal)["lr/0"]};
  }

  void expectResumedRunsEqualTheUnbrokenOne(const std::function<void(TrainerOptions&)>& adjust) const {
    const auto unbroken = runUntil({12}, adjust);
    ASSERT_EQ(unbroken[0].size(), 12);
    for (const int64_t stop : {5, 7}) {
      EXPECT_EQ(runUntil({stop, 12}, adjust), unbroken);
      expectSameState(options(std::to_string(stop)).modelDir / "checkpoint_12.mdl",
                      options("12").modelDir / "checkpoint_12.mdl");
    }
  }
};

TEST_P(Resume, R14EqualsTheUnbrokenRunBitForBit) {
  expectResumedRunsEqualTheUnbrokenOne([](TrainerOptions& /*run*/) {});
}

TEST_P(Resume, AlsoWithAccumulationAMovingLossScaleAndSkippedSamples) {
  expectResumedRunsEqualTheUnbrokenOne([](TrainerOptions& run) {
    run.loop.gradAccumSteps = 2;
    run.precision = {.half = HalfType::Float16,
                     .lossScale = DynamicLossScale{.initial = 0x1p20, .highest = 0x1p30, .stepsPerIncrease = 2}};
    run.callbacks.push_back(std::make_shared<SkipSamples>(4));
  });
}

TEST_P(Resume, R18TheScheduleIsNeverAStepLate) {
  const auto journal = std::make_shared<Journal>();
  for (const int64_t end : {3, 6}) {
    TrainerOptions run = countingRun(options(), {.maxSteps = end});
    run.schedulers = {warmUp()};
    run.checkpoint.steps = 3;
    run.callbacks = {std::make_shared<LogOptimizerParamGroup>()};
    run.loggers = {journal};
    Trainer trainer(run);
    trainer.fit(countingLoader(1));
    EXPECT_NEAR(onlyWeight(trainer), end == 3 ? -0.075 : -0.35, 1e-7);
  }
  int64_t step = 0;
  for (const double rate : {0.0, 0.025, 0.05, 0.075, 0.1, 0.1}) EXPECT_NEAR((*journal)["lr/0"].at(++step), rate, 1e-8);
}

TEST_P(Resume, EveryOptimizerGoesOnWhereItStopped) {
  for (const OptimizerRule& rule : optimizerRules()) {
    SCOPED_TRACE(rule.name);
    for (const std::vector<int64_t>& ends : {std::vector<int64_t>{7}, {3, 7}})
      for (const int64_t end : ends) {
        TrainerOptions run = countingRun(options(rule.name + std::to_string(ends.size())), {.maxSteps = end});
        run.optimizer = Optimizer(rule, {{"lr", 0.1}});
        run.checkpoint.steps = 100;
        Trainer(run).fit(countingLoader(4));
      }
    expectSameState(options(rule.name + "2").modelDir / "checkpoint_7.mdl",
                    options(rule.name + "1").modelDir / "checkpoint_7.mdl");
  }
}

TEST_P(Resume, R11aABatchWithoutLabelsStopsTheRunAndSavesNothingPoisoned) {
  // Model Zoo's form, which divides by the mask's sum, and PyTorch's, whose gradients are zero.
  Tensors tokens = gptTask(tinyGptConfig(), 12).batch(0);
  tokens["attention_mask"].slice(0, 8).zero_();
  Tensors images = {{"inputs", at::ones({12, 784})}, {"labels", at::where(at::arange(12) < 8, 1, -100)}};
  for (const auto& [model, data] : {std::pair(gptTask().model, tokens), std::pair(mlpTask().model, images)}) {
    TrainerOptions run = gptRun(options(data.begin()->first), 5);
    run.model = model;
    run.checkpoint.steps = 1;
    const DataLoader loader(std::make_shared<TensorDataset>(data), 4);
    EXPECT_THAT([&] { Trainer(run).fit(loader); }, failsWith(Status::RunFailed, "the loss is nan at step 3"));
    EXPECT_THAT(checkpointNamesIn(run.backend.modelDir),
                ::testing::ElementsAre("checkpoint_1.mdl", "checkpoint_2.mdl"));
  }
}

TEST_P(Resume, WeightsThatAFiniteLossHasRuinedAreNotSaved) {
  TrainerOptions run = countingRun(options(), {.maxSteps = 1});
  run.model = FormulaModel::factory({{"w", at::zeros({1})}}, [](const Tensors& all) {
    return Tensors{{"loss", (all.at("w") * all.at("w_gradient")).sqrt().sum()}};
  });
  run.checkpoint.steps = 1;
  EXPECT_THAT([&] { Trainer(run).fit(countingLoader(1)); },
              failsWith(Status::RunFailed, "'model.w' holds -inf after step 1"));
  EXPECT_THAT(checkpointNamesIn(run.backend.modelDir), ::testing::IsEmpty());
}

TEST_P(Resume, FromTheFirstVersionOfOurFormat) {
  // Saved at step 3 of these settings, after the gradients 1, 2 and 3.
  const auto runOf = [&](const std::string& folder) {
    TrainerOptions run = countingRun(options(folder), {.maxSteps = 6});
    run.optimizer = Optimizer("AdamW", {{"weight_decay", 0.1}});
    run.schedulers = {warmUp()};
    run.precision = {.half = HalfType::Float16, .lossScale = DynamicLossScale{.initial = 8, .stepsPerIncrease = 1}};
    run.checkpoint.steps = 3;
    return run;
  };
  Trainer(runOf("unbroken")).fit(countingLoader(4));
  Trainer(runOf("resumed")).fit(countingLoader(4), {}, WAFERLOOM_SOURCE_DIR "/tests/data/checkpoints/version_1.mdl");
  const auto lastOf = [&](const std::string& folder) {
    return tensorsOf(openStateFile(options(folder).modelDir / "checkpoint_6.mdl").state);
  };
  EXPECT_TRUE(areClose(lastOf("resumed"), lastOf("unbroken"), 1e-6, 0));
}

TEST_P(Resume, FromAFileThatTheVendorsPackageWrote) {
  const fs::path folder = WAFERLOOM_SOURCE_DIR "/tests/data/modelzoo/resume";
  TrainerOptions run = countingRun(options(), {.maxSteps = 6});
  run.optimizer = Optimizer("AdamW");
  run.schedulers = {
      Scheduler::read(yaml("ScalePerParamLR: {scheduler: {CyclicLR: {base_lr: 0.01, max_lr: 0.1, step_size_up: 2, "
                           "mode: exp_range, gamma: 0.9}}}")),
      Scheduler::read(yaml("PiecewiseConstantWD: {vals: [0.5, 0.2, 0.1], milestones: [2, 5]}"))};
  run.checkpoint.steps = 3;
  const Warnings warnings;
  Trainer(run).fit(countingLoader(1), {}, folder / "checkpoint_3.mdl");
  EXPECT_EQ(warnings.text(), "");

  const State ours = openStateFile(run.backend.modelDir / "checkpoint_6.mdl").state;
  const State theirs = openStateFile(folder / "checkpoint_6.mdl").state;
  for (const char* entry : {"model", "optimizer"})
    EXPECT_TRUE(areClose(tensorsOf(*ours.find(entry)), tensorsOf(*theirs.find(entry)), 1e-6, 0));
  // The vendor's schedulers take every stored value as it is, so ours must be those that they would have had.
  const Settings expected = theirs.find("schedulers")->toSettings().flatten();
  const Settings stored = ours.find("schedulers")->toSettings().flatten();
  for (const auto& [key, value] : stored.items()) {
    if (key.ends_with("_kind") || key.ends_with("last_epoch")) continue;
    EXPECT_EQ(value, expected.at(key)) << key;
  }
}

INSTANTIATE_TEST_SUITE_P(OnBothDevices, Resume, bothDevices(), Resume::nameOf);

TEST(Checkpoints, MoveBetweenDevicesGridsAndEngines) {
  const ScratchFolder folder;
  BackendOptions cpu = onCsx(folder);
  cpu.device = DeviceKind::Cpu;
  int64_t step = 0;
  for (const BackendOptions& backend :
       {onCsx(folder, GridSize{7, 5}), cpu, onCycleEngine(folder, {4, 4}), onCsx(folder)})
    Trainer(gptRun(backend, step += 2)).fit(tokenLoader(15, 3, 4));
  cpu.modelDir /= "unbroken";
  Trainer(gptRun(cpu, step)).fit(tokenLoader(15, 3, 4));
  EXPECT_TRUE(areClose(tensorsOf(openStateFile(folder.path() / "checkpoint_8.mdl").state),
                       tensorsOf(openStateFile(cpu.modelDir / "checkpoint_8.mdl").state), 0, 1e-5));
}

/// Counting runs on the CPU in one folder. With the gradients 1, 2, 3, ... the weight tells what has been trained on.
class Folder : public ::testing::Test {
 public:
  TrainerOptions run = countingRun({.device = DeviceKind::Cpu}, {});

  Folder() {
    run.backend.modelDir = folder_.path();
    run.checkpoint.steps = 10;
  }

  double fitUntil(int64_t step, const CheckpointPath& checkpoint = {}, const DataLoader& loader = countingLoader(100)) {
    run.loop.maxSteps = step;
    Trainer trainer(run);
    trainer.fit(loader, {}, checkpoint);
    return onlyWeight(trainer);
  }

  fs::path at(const std::string& name) const { return folder_.path() / name; }
  std::vector<std::string> names() const { return checkpointNamesIn(folder_.path()); }
  void cutInHalf(const std::string& name) const { resize_file(at(name), file_size(at(name)) / 2); }

  fs::path weights(const Tensors& tensors) const {
    State state;
    for (const auto& [name, tensor] : tensors) state.set(name, State(tensor));
    saveSafetensors(state, at("weights.safetensors"));
    return at("weights.safetensors");
  }

  /// checkpoint_2.mdl as another program might have written it.
  fs::path foreignCopy(const std::function<void(State&)>& change) const {
    OpenCheckpoint copy = {at("other.mdl"), openStateFile(at("checkpoint_2.mdl"))};
    change(copy.file.state);
    saveMdl(copy.file.state, copy.path);
    HighFive::File(copy.path, HighFive::File::ReadWrite).deleteAttribute("__waferloom__");
    return copy.path;
  }

 private:
  ScratchFolder folder_;
};

TEST_F(Folder, SavesFromTheStartOfEachRunAndAtItsEndAndKeepsN) {
  run.checkpoint = {.steps = 4, .savesInitial = true};
  fitUntil(5);
  run.callbacks = {std::make_shared<KeepNCheckpoints>(2), std::make_shared<SaveCheckpointState>(2)};
  fitUntil(15);
  EXPECT_THAT(names(), ::testing::UnorderedElementsAre("checkpoint_0.mdl", "checkpoint_4.mdl", "checkpoint_5.mdl",
                                                       "checkpoint_13.mdl", "checkpoint_15.mdl",
                                                       "model_checkpoint_13.mdl", "model_checkpoint_15.mdl"));
  EXPECT_THAT(openStateFile(at("model_checkpoint_15.mdl")).state.entries(),
              ::testing::ElementsAre(::testing::Key("model")));
  EXPECT_EQ(fitUntil(16), -16 * 17 / 2);
}

TEST_F(Folder, ThePathHasThreeStatesAndNothingIsOverwritten) {
  fitUntil(2);
  EXPECT_EQ(fitUntil(3), -6);
  const Warnings warnings;
  run.optimizer = Optimizer("SGD", {{"lr", 2}});
  EXPECT_EQ(fitUntil(2, std::nullopt), -6);
  EXPECT_THAT(warnings.text(), HasSubstr("checkpoint_3.mdl is later"));
  EXPECT_THAT(names(),
              ::testing::ElementsAre("checkpoint_2.mdl", ::testing::MatchesRegex("checkpoint_2_[0-9]{8}_[0-9]{6}.mdl"),
                                     "checkpoint_3.mdl"));
  EXPECT_EQ(fitUntil(4, at("checkpoint_2.mdl")), -10);
  for (const char* name : {"checkpoint_3.mdl", "checkpoint_4.mdl"}) remove(at(name));
  EXPECT_EQ(fitUntil(3), -12) << "the stamped one is the newer";
  run.checkpoint.autoloads = false;
  EXPECT_EQ(fitUntil(1), -2);
}

TEST_F(Folder, R16ADamagedCheckpointIsSkippedButNeverAllOfThem) {
  fitUntil(20);
  cutInHalf("checkpoint_20.mdl");
  const Warnings warnings;
  run.checkpoint.steps = 0;
  const std::shared_ptr<Journal> journal = Journal::addTo(run);
  EXPECT_EQ(fitUntil(21), -21 * 22 / 2);
  EXPECT_EQ((*journal)["loss"].begin()->first, 11);
  EXPECT_THAT(warnings.text(), HasSubstr("checkpoint_20.mdl is damaged: it has been cut short"));
  EXPECT_THAT([&] { fitUntil(21, at("checkpoint_20.mdl")); }, failsWith(Status::InvalidInput, "cut short"));
  cutInHalf("checkpoint_10.mdl");
  EXPECT_THAT([&] { fitUntil(21); }, failsWith(Status::RunFailed, "none of the 2 checkpoint(s)"));
}

TEST_F(Folder, R16AnInterruptedSaveNeverGetsItsName) {
  class Crash final : public Callback {
    void onSaveCheckpoint(Trainer& /*trainer*/, State& state) override {
      state.set("last", State(State::Tensor{{1}, at::kFloat, []() -> at::Tensor { std::_Exit(9); }}));
    }
  };
  fitUntil(10);
  run.callbacks = {std::make_shared<Crash>()};
  run.checkpoint.steps = 0;
  run.loop.maxSteps = 20;
  {
    // Autograd does not survive a fork, so the child only saves.
    Trainer trainer(run);
    trainer.fit(countingLoader(100));
    GTEST_FLAG_SET(death_test_style, "fast");
    EXPECT_EXIT(trainer.saveCheckpoint(), ::testing::ExitedWithCode(9), "");
  }
  EXPECT_THAT(names(), ::testing::ElementsAre(".checkpoint_20.mdl.part", "checkpoint_10.mdl"));
  run.callbacks = {};
  run.checkpoint.steps = 10;
  EXPECT_EQ(fitUntil(11), -66);
  EXPECT_THAT(names(), ::testing::ElementsAre("checkpoint_10.mdl", "checkpoint_11.mdl"));
}

TEST_F(Folder, ARootOrNameOfItsOwnIsFoundAgainThroughTheIndex) {
  run.checkpoint = {.steps = 1, .root = at("elsewhere"), .name = "step{step}.h5"};
  fitUntil(10);
  run.checkpoint.root.reset();
  const std::shared_ptr<Journal> journal = Journal::addTo(run);
  const Warnings warnings;
  fitUntil(11);
  EXPECT_THAT((*journal)["loss"], ::testing::ElementsAre(::testing::Key(11)));
  EXPECT_THAT(warnings.text(), HasSubstr("checkpoints_index.yaml names some in"));
  EXPECT_TRUE(exists(at("step11.h5")));
}

TEST_F(Folder, ASecondTrainerIsRefused) {
  const Trainer first(run);
  EXPECT_THAT([&] { fitUntil(1); }, failsWith(Status::InvalidInput, "another run is using"));
}

TEST_F(Folder, TheCheckpointsSettingsReplaceThoseGivenUnlessToldNotTo) {
  run.schedulers = {Scheduler("ConstantLR", {{"learning_rate", 1}})};
  fitUntil(2);
  run.checkpoint.steps = 0;
  run.optimizer = Optimizer("SGD", {{"lr", 1}, {"weight_decay", 0.5}});
  run.schedulers = {Scheduler("ConstantLR", {{"learning_rate", 2}})};
  const Warnings warnings;
  EXPECT_EQ(fitUntil(3), -6);
  EXPECT_THAT(warnings.text(), HasSubstr("weight_decay is 0.0 in the checkpoint, which replaces the 0.5 given"));
  EXPECT_THAT(warnings.text(), HasSubstr("learning_rate is 1.0 in the checkpoint, which replaces the 2.0 given"));
  run.checkpoint.restoresSettings = false;
  EXPECT_EQ(fitUntil(3), -3 - 2 * (3 - 1.5));
}

TEST_F(Folder, LoadingOnlyTheModelStartsAtStepZero) {
  fitUntil(2);
  run.optimizer = Optimizer("SGD", {{"lr", 1}, {"momentum", 0.5}});
  EXPECT_THAT([&] { fitUntil(3); },
              failsWith(Status::InvalidInput, "this run's SGD has [momentum_buffer]. To take only its weights"));
  run.callbacks = {std::make_shared<LoadCheckpointStates>(std::vector<std::string>{"model"})};
  EXPECT_EQ(fitUntil(1), -4);
  run.callbacks = {std::make_shared<LoadCheckpointStates>(std::vector<std::string>{"modle"})};
  EXPECT_THAT([&] { fitUntil(3); },
              failsWith(Status::InvalidInput, "names 'modle', but the checkpoint's entries are model,"));
}

TEST_F(Folder, OtherTensorsOrDataAreRefusedUnlessLoadingIsRelaxed) {
  fitUntil(2);
  run.checkpoint.steps = 0;
  EXPECT_THAT([&] { fitUntil(3, {}, countingLoader(50)); },
              failsWith(Status::InvalidInput, "its sample_count is 100, and this run's is 50"));
  EXPECT_EQ(fitUntil(3, {}, countingLoader(100, 2)), -10) << "another batch size goes on from the same sample";

  const at::Tensor seven = at::full({1}, 7, at::kBFloat16);
  EXPECT_EQ(fitUntil(1, weights({{"w", seven}})), 6);
  EXPECT_THAT([&] { fitUntil(1, weights({{"w", seven}, {"v", seven}})); },
              failsWith(Status::InvalidInput, "has model.v, which the model lacks"));
  run.checkpoint.isStrict = false;
  EXPECT_EQ(fitUntil(1, weights({{"model.w", seven}, {"model.v", seven}})), 6);
  EXPECT_THAT([&] { fitUntil(1, weights({{"v", seven}})); },
              failsWith(Status::InvalidInput, "none of the model's tensors"));
  EXPECT_THAT([&] { fitUntil(1, weights({{"w", at::ones({2})}})); },
              failsWith(Status::InvalidInput, "no tensor that fits"));
}

TEST_F(Folder, RelaxedLoadingLeavesATensorOfAnotherShapeAsItWas) {
  run.model = withGivenGradients({{"w", at::zeros({1})}, {"head", at::zeros({3})}});
  const fs::path stored = weights({{"w", at::full({1}, 7.0)}, {"head", at::ones({2})}});
  const DataLoader loader(
      std::make_shared<TensorDataset>(Tensors{{"w_gradient", at::ones({1})}, {"head_gradient", at::ones({1})}}), 1);
  EXPECT_THAT(
      [&] { fitUntil(1, stored, loader); },
      failsWith(Status::InvalidInput, "float32 [2] for 'model.head', which is float32 [3] in this run. To load"));
  run.checkpoint.isStrict = false;
  const Warnings warnings;
  EXPECT_EQ(fitUntil(1, stored, loader), 6);
  EXPECT_THAT(warnings.text(), HasSubstr("float32 [2] for 'model.head'"));
  EXPECT_TRUE(tensorsOf(openStateFile(at("checkpoint_1.mdl")).state).at("model.model.head").equal(-at::ones({3})));
}

TEST_F(Folder, DroppingTheSchedulerIsWarnedOfWithBothRates) {
  run.schedulers = {warmUp()};
  fitUntil(2);
  run.schedulers = {};
  const Warnings warnings;
  EXPECT_NEAR(fitUntil(3), -0.025 * 2 - 3, 1e-6);
  EXPECT_THAT(warnings.text(), ::testing::ContainsRegex("param_groups.0.lr to 0.05 in .* goes on with 1\n"));
}

TEST_F(Folder, AStoredLossScaleIsBroughtWithinThisRunsLimits) {
  run.precision = {.half = HalfType::Float16, .lossScale = DynamicLossScale{.initial = 512}};
  fitUntil(1);
  run.precision.lossScale = DynamicLossScale{.highest = 8};
  Trainer trainer(run);
  trainer.validate(countingLoader(1));
  EXPECT_EQ(trainer.learner().optimization().scaler()->scale().item<double>(), 8);
}

TEST_F(Folder, StartingBeforeTheNewestCheckpointIsWarnedOfUnlessThatIsDamaged) {
  fitUntil(20);
  run.checkpoint.steps = 0;
  const auto warningsOf = [&](const CheckpointPath& checkpoint) {
    const Warnings warnings;
    fitUntil(21, checkpoint);
    return warnings.text();
  };
  EXPECT_EQ(warningsOf(Autoload()), "");
  EXPECT_THAT(warningsOf(at("checkpoint_10.mdl")), HasSubstr("checkpoint_20.mdl is later"));
  cutInHalf("checkpoint_20.mdl");
  EXPECT_THAT(warningsOf(Autoload()), ::testing::Not(HasSubstr("is later")));
}

TEST_F(Folder, OnlyModelZoosCheckpointsHaveTheirReleaseChecked) {
  fitUntil(2);
  run.checkpoint.steps = 0;
  const auto from = [](const std::string& release) {
    return [=](State& state) { state.set("__metadata__", State(Settings::array({{{"version", release}}}))); };
  };
  EXPECT_EQ(fitUntil(3, foreignCopy(from("2.10.7"))), -6);
  EXPECT_EQ(fitUntil(3, foreignCopy(from("2.4.0+local"))), -6);
  EXPECT_THAT([&] { fitUntil(3, foreignCopy(from("2.1.0"))); },
              failsWith(Status::InvalidInput, "is from Model Zoo 2.1.0"));
  saveMdl(openStateFile(at("other.mdl")).state, at("ours.mdl"));
  EXPECT_EQ(fitUntil(3, at("ours.mdl")), -6);
  run.callbacks = {std::make_shared<LoadCheckpointStates>(std::vector<std::string>{"model"})};
  EXPECT_EQ(fitUntil(1, at("other.mdl")), -4);
  run.callbacks = {};
  run.checkpoint.hasStrictVersion = false;
  EXPECT_EQ(fitUntil(3, at("other.mdl")), -6);
}

TEST_F(Folder, ValidateAllTakesEachMatchInTheOrderOfItsSteps) {
  run.checkpoint.steps = 5;
  fitUntil(10);
  run.optimizer.reset();
  const std::shared_ptr<Journal> journal = Journal::addTo(run);
  Trainer trainer(run);
  trainer.validateAll({countingLoader(1)}, {at("checkpoint_*.mdl")});
  EXPECT_THAT((*journal)["validate_0/loss"], ::testing::ElementsAre(std::pair(5, -15), std::pair(10, -55)));
  EXPECT_EQ(trainer.globalStep(), 10);
  EXPECT_THAT([&] { trainer.validateAll({}, {at("none*")}); },
              failsWith(Status::InvalidInput, "no checkpoint matches"));
}

TEST_F(Folder, AValidationSavesOnlyFreshWeightsIntoAnEmptyFolder) {
  run.checkpoint.savesInitial = true;
  Trainer(run).validate(countingLoader(1));
  EXPECT_THAT(names(), ::testing::ElementsAre("checkpoint_0.mdl"));
  fitUntil(2);
  copy_file(at("checkpoint_2.mdl"), at("best.mdl"));
  Trainer(run).validate(countingLoader(1), at("best.mdl"));
  Trainer(run).validate(countingLoader(1), std::nullopt);
  EXPECT_THAT(names(), ::testing::ElementsAre("best.mdl", "checkpoint_0.mdl", "checkpoint_2.mdl"));
}

TEST_F(Folder, NoCheckpointIsScoredWithAnothersWeightsOrWithNone) {
  run.callbacks = {std::make_shared<SaveCheckpointState>(1, std::vector<std::string>{"global_step"})};
  fitUntil(2);
  run.model = withGivenGradients({{"w", at::zeros({1})}, {"v", at::zeros({1})}});
  run.optimizer.reset();
  run.checkpoint.isStrict = false;
  const DataLoader loader(
      std::make_shared<TensorDataset>(Tensors{{"w_gradient", at::ones({1})}, {"v_gradient", at::ones({1})}}), 1);
  Trainer trainer(run);
  EXPECT_THAT([&] { trainer.validate(loader, at("global_step_checkpoint_2.mdl")); },
              failsWith(Status::InvalidInput, "nothing to validate"));
  for (int again = 0; again < 2; ++again) EXPECT_EQ(trainer.validate(loader, at("checkpoint_2.mdl")), -3);
  EXPECT_EQ(trainer.validate(loader, weights({{"w", at::ones({1})}, {"v", at::ones({1})}})), 2);
  EXPECT_THAT([&] { trainer.validate(loader, at("checkpoint_2.mdl")); },
              failsWith(Status::InvalidInput, "validate it by itself"));
}

TEST_F(Folder, SavingAPartNeitherStopsTheRunNorHidesTheWhole) {
  run.callbacks = {std::make_shared<SaveCheckpointState>(1, std::vector<std::string>{"model", "grad_scaler"})};
  const Warnings warnings;
  EXPECT_EQ(fitUntil(11), -66);
  EXPECT_THAT(warnings.text(), HasSubstr("names 'grad_scaler', which this run does not have"));
  for (const char* name : {"{ckpt_name}", "./{ckpt_name}", "part.mdl", "{step}"})
    EXPECT_THAT([&] { SaveCheckpointState(1, {"model"}, name); }, failsWith(Status::InvalidInput, "a file name like"));
}

TEST(Checkpoints, OfAnUntiedModelDoNotLoadIntoATiedOne) {
  const ScratchFolder folder;
  TrainerOptions run = gptRun({.device = DeviceKind::Cpu, .modelDir = folder.path()}, 1);
  zoo::Gpt2Config untied = tinyGptConfig();
  untied.shareEmbeddingWeights = false;
  const ModelFactory tied = std::get<ModelFactory>(std::exchange(run.model, gptTask(untied).model));
  Trainer(run).fit(tokenLoader(3, 3));
  run.model = tied;
  EXPECT_THAT([&] { Trainer(run).validate(tokenLoader(3, 3)); },
              failsWith(Status::InvalidInput, "which are one tensor in this model"));
}

}  // namespace
}  // namespace waferloom::testing
