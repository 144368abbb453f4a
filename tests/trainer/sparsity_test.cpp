#include "tests/helpers/runs.h"
#include "trainer/storage/state_file.h"

namespace waferloom::testing {
namespace {

std::vector<SparsityConfig> sparsityOf(const std::string& text) { return sparsityType().read(yaml(text)); }

/// Keeps a copy of the model's state after each step.
class StateRecorder final : public Callback {
 public:
  void onTrainBatchEnd(Trainer& trainer, const Tensors& /*outputs*/, const Tensors& /*batch*/) override {
    Tensors& state = states.emplace_back();
    for (const auto& [name, tensor] : trainer.learner().modelTensors())
      state[name] = trainer.backend().hostView(tensor).clone();
  }

  static std::shared_ptr<StateRecorder> addTo(TrainerOptions& run) {
    auto recorder = std::make_shared<StateRecorder>();
    run.callbacks.push_back(recorder);
    return recorder;
  }

  std::vector<Tensors> states;
};

class Sparsity : public OnEachDevice {
 protected:
  TrainerOptions gptRun(const std::string& sparsity, int64_t steps, const std::string& folder = "run") const {
    TrainerOptions run = {
        .model = gptTask().model, .optimizer = Optimizer::read(yaml(kAdamW)), .loop = {.maxSteps = steps}, .seed = 1};
    run.backend = options(folder);
    run.sparsity = sparsityOf(sparsity);
    run.checkpoint.steps = steps;
    return run;
  }

  /// From the flat lists of sparsity.json.
  static Tensors tensorsIn(const Settings& lists, const std::string& prefix = "", const std::string& suffix = "") {
    Tensors tensors;
    for (const auto& [name, values] : lists.items()) {
      const at::Tensor flat =
          at::tensor(values.get<std::vector<float>>()).to(name.ends_with("_mask") ? at::kBool : at::kFloat);
      tensors[fmt::format("{}{}{}", prefix, name, suffix)] = name.starts_with('w') ? flat.view({4, 6}) : flat;
    }
    return tensors;
  }
};

TEST_P(Sparsity, GivesTheVendorsMasksAndWeights) {
  const Settings recorded = golden("sparsity.json");
  Tensors gradients;
  for (const Settings& step : recorded["gradients"])
    for (const auto& [name, tensor] : tensorsIn(step, "", "_gradient"))
      gradients[name] =
          gradients.contains(name) ? at::cat({gradients[name], tensor.unsqueeze(0)}) : tensor.unsqueeze(0);
  ASSERT_EQ(recorded["cases"].size(), 16);
  for (const Settings& each : recorded["cases"]) {
    SCOPED_TRACE(each["config"].dump());
    // From a dense start the vendor's RigL drops too few to reach its level at step 2, and ours does reach it.
    const bool partsAtStep2 = each["config"].is_object() && each["config"].value("algorithm", "") == "rigl" &&
                              each["config"]["update"].contains("start");
    TrainerOptions run = gptRun(each["config"].dump(), 8);
    run.checkpoint.steps = 0;
    run.model = withGivenGradients(tensorsIn(each.value("initial", recorded["initial"])));
    run.optimizer = Optimizer("SGD", {{"lr", 0.125}, {"momentum", 0.5}});
    const auto recorder = StateRecorder::addTo(run);
    Trainer(run).fit({std::make_shared<TensorDataset>(gradients), 1});
    if (partsAtStep2) {
      EXPECT_EQ(recorder->states[1].at("model.w_mask").sum().item<int>(), 12);
    }
    for (size_t step = 0; step < (partsAtStep2 ? 1U : 8U); ++step)
      ASSERT_TRUE(areClose(recorder->states.at(step), tensorsIn(each["after_step"][step], "model."), 0, 1e-6))
          << "after step " << step + 1;
  }
}

TEST_P(Sparsity, MasksReachTheirLevelAndMaskedWeightsStayZero) {
  using Levels = std::vector<double>;
  for (const auto& [config, levels] : std::map<std::string, Levels>{
           {"0.75", Levels(4, 0.75)},
           {"{algorithm: gmp, sparsity: {type: linear, init: 0, slope: 0.125}, update: {freq: 2}}",
            {0, 0.25, 0.25, 0.5}},
           {"{algorithm: set, sparsity: 0.5}", Levels(4, 0.5)},
           {"{algorithm: rigl, sparsity: [0.5, 0.75], drop_fraction: 0.1, update: {freq: 3}}",
            {0.5, 0.5, 0.75, 0.75}}}) {
    SCOPED_TRACE(config);
    TrainerOptions run = gptRun(config, 4);
    run.checkpoint.steps = 0;
    run.callbacks.push_back(std::make_shared<LogSparsity>());
    const auto recorder = StateRecorder::addTo(run);
    const auto journal = Journal::addTo(run);
    Trainer(run).fit(tokenLoader(20, 5));
    const std::string example = "model.transformer_decoder.layers.1.ffn.ffn.0.linear_layer.weight";
    for (int64_t step = 0; step < 4; ++step) {
      int masks = 0;
      for (const auto& [name, weight] : recorder->states[step]) {
        if (!recorder->states[step].contains(name + "_mask")) continue;
        const at::Tensor& kept = recorder->states[step].at(name + "_mask");
        EXPECT_EQ(kept.sum().item<double>(), (1 - levels[step]) * static_cast<double>(kept.numel()));
        EXPECT_EQ(weight.masked_select(~kept).count_nonzero().item<int64_t>(), 0) << name;
        ++masks;
      }
      EXPECT_EQ(masks, 12);
      for (const char* figure : {"target", "actual"})
        EXPECT_EQ((*journal)[fmt::format("sparsity/{}/{}", example, figure)].at(step + 1), levels[step]);
    }
    EXPECT_EQ(recorder->states[0].at(example + "_mask").equal(recorder->states[3].at(example + "_mask")),
              config == "0.75");
    EXPECT_FALSE(recorder->states[0].at(example).equal(recorder->states[3].at(example)));
  }
}

TEST_P(Sparsity, AResumedRunEqualsTheUnbrokenOne) {
  const std::string config =
      "{algorithm: set, sparsity: [0.5, 0.25, 0.75], drop_fraction: [0.5, 0.2], update: {freq: 2}}";
  const auto endOf = [&](int64_t steps, const std::string& folder) {
    TrainerOptions run = gptRun(config, steps, folder);
    const auto recorder = StateRecorder::addTo(run);
    Trainer(run).fit(tokenLoader(20, 5));
    return recorder->states.back();
  };
  endOf(3, "broken");
  EXPECT_TRUE(areClose(endOf(7, "broken"), endOf(7, "whole"), 0, 0));
  EXPECT_EQ(openStateFile(options("whole").modelDir / "checkpoint_7.mdl").state.find("sparsity")->toSettings().dump(),
            R"([{"step":7,"sparsity":{}}])");
}

TEST_P(Sparsity, ADenseCheckpointNeedsLenienceAndThenGivesTheMasks) {
  Trainer dense(gptRun("[]", 2, "dense"));
  dense.fit(tokenLoader(20, 5));
  const std::filesystem::path checkpoint = dense.checkpoints().list().back();
  TrainerOptions run = gptRun("{sparsity: 0.5, init_method: topk}", 3);
  EXPECT_THAT([&] { Trainer(run).fit(tokenLoader(20, 5), {}, checkpoint); },
              failsWith(Status::InvalidInput, "weight_mask"));
  run.checkpoint.isStrict = false;
  const auto recorder = StateRecorder::addTo(run);
  Trainer(run).fit(tokenLoader(20, 5), {}, checkpoint);
  const std::string name = "model.transformer_decoder.layers.0.self_attn.proj_q_dense_layer.weight";
  const at::Tensor sizes = dense.backend().weights().at(name).abs();
  EXPECT_TRUE(recorder->states.back().at(name + "_mask").equal(sizes > sizes.median()));
}

TEST_P(Sparsity, AResumeKeepsItsMasksAndMakesNewOnesAtThePresentLevel) {
  const std::string rising =
      "{algorithm: gmp, sparsity: {type: linear, init: 0, slope: 0.25}, update: {stop: 3}, param_filter: ";
  Trainer(gptRun(rising + "'*proj_q*weight'}", 3)).fit(tokenLoader(20, 5));
  const auto keptAfter = [&](const std::string& sparsity, int64_t steps) {
    TrainerOptions run = gptRun(sparsity, steps);
    run.checkpoint.isStrict = false;
    const auto recorder = StateRecorder::addTo(run);
    Trainer(run).fit(tokenLoader(20, 5));
    return recorder->states.back()
        .at("model.transformer_decoder.layers.0.self_attn.proj_k_dense_layer.weight_mask")
        .sum()
        .item<int>();
  };
  EXPECT_EQ(keptAfter(rising + "'*proj_[qk]*weight'}", 4), 450);
  const Warnings warnings;
  EXPECT_EQ(keptAfter("{sparsity: 0.9, param_filter: ['*proj_[qk]*weight', '*lm_head*']}", 5), 450);
  EXPECT_THAT(warnings.text(), ::testing::HasSubstr("masks replace it, and have a level of 0.50"));
  EXPECT_THAT(warnings.text(), ::testing::HasSubstr("'*lm_head*' matches no parameter"));
}

INSTANTIATE_TEST_SUITE_P(OnBothDevices, Sparsity, bothDevices(), Sparsity::nameOf);

TEST(SparsitySchedule, AStepThatOverflowsDoesNotCount) {
  const ScratchFolder folder;
  TrainerOptions run = {.model = withGivenGradients({{"w", at::arange(1, 9, at::kFloat).view({2, 4})}}),
                        .optimizer = Optimizer("SGD", {{"lr", 0}}),
                        .precision = {.half = HalfType::Float16, .lossScale = DynamicLossScale()},
                        .sparsity = sparsityOf("{algorithm: gmp, sparsity: {type: linear, init: 0, slope: 0.25}}"),
                        .seed = 1};
  run.backend = onCsx(folder);
  const auto recorder = StateRecorder::addTo(run);
  Trainer(run).fit({std::make_shared<TensorDataset>(Tensors{{"w_gradient", at::tensor({1.0F, 1e35F, 1.0F})}}), 1});
  std::vector<int64_t> kept;
  for (const Tensors& state : recorder->states) kept.push_back(state.at("model.w_mask").sum().item<int64_t>());
  EXPECT_THAT(kept, ::testing::ElementsAre(6, 6, 4));
}

TEST(SparsitySettings, MistakesAreNamed) {
  for (const auto& [config, complaint] : std::map<std::string, std::string>{
           {"1.0", "below 1 for static"},
           {"{sparsity: 0.5, update: {freq: 2}}", "update: is only for gmp, set and rigl"},
           {"{algorithm: gmp, sparsity: 0.5}", "must be a schedule"},
           {"{algorithm: set, sparsity: {type: cosin}}", "did you mean 'cosine'"},
           {"{algorithm: set, sparsity: 0.5, update: {freq: 2, steps: [1]}}", "cannot be combined with steps"},
           {"{algorithm: set, sparsity: 0.5, update: {steps: []}}", "is empty"},
           {"{algorithm: gmp, sparsity: {type: linear, init: 50, slope: 1}}", "must be at most 1"},
           {"{algorithm: rigl, sparsity: 0.5, balance_in_groups: 7}", "makes no 7 equal groups"},
           {"{sparsity: 0.5, param_filter: '*.wieght'}", "selects no parameter"}}) {
    const auto building = [&text = config] {
      Recipe recipe = recipeFor(gptTask(), kPlainSgd);
      recipe.sparsity = sparsityOf(text);
      makeBackend(recipe, onCpu());
    };
    EXPECT_THAT(building, failsWith(Status::InvalidInput, complaint));
  }
}

}  // namespace
}  // namespace waferloom::testing
