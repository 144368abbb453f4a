// Optimizers, schedulers, groups and clipping, on both devices, against Model Zoo's own values or a formula.
#include "tests/helpers/runs.h"

namespace waferloom::testing {
namespace {

at::Tensor tensorFrom(const Settings& nested) {
  if (!nested.is_array()) return at::full({}, nested.get<float>());
  std::vector<at::Tensor> rows;
  for (const Settings& row : nested) rows.push_back(tensorFrom(row));
  return at::stack(rows);
}

Tensors tensorsFrom(const Settings& named, const std::string& prefix = "", const std::string& suffix = "") {
  Tensors tensors;
  for (const auto& [name, values] : named.items())
    tensors[fmt::format("{}{}{}", prefix, name, suffix)] = tensorFrom(values);
  return tensors;
}

Task constantGradient(const at::Tensor& initial, const at::Tensor& gradient) {
  return {withGivenGradients({{"w", initial}}), [=](int) { return Tensors{{"w_gradient", gradient}}; }};
}

class Update : public OnEachDevice {
 protected:
  /// Read off the weights that plain SGD gives.
  std::vector<double> valuesOf(const Settings& config, double rateScale = 1) const {
    const Scheduler scheduler = Scheduler::read(yaml(config.dump()));
    const bool setsRate = scheduler.target() == Scheduler::Target::Rate;
    const Task task = constantGradient(at::zeros({1}), at::full({1}, setsRate ? 1.0 : 0.0));
    Recipe recipe = recipeFor(task, "SGD: {lr: 1}");
    recipe.schedulers = {scheduler};
    const std::unique_ptr<Backend> backend = makeBackend(recipe, options());
    backend->learner().optimization().groups()[0].rateScale = rateScale;
    backend->prepareTraining(task.batch(0));
    const at::Tensor weight = backend->hostView(backend->learner().parameters()[0].value);
    const double start = setsRate ? 0 : 1;
    std::vector<double> values;
    while (values.size() < 16) {
      weight.fill_(start);
      backend->accumulate(task.batch(0));
      backend->update();
      values.push_back(start - weight.item<double>());
    }
    return values;
  }
};

TEST_P(Update, OptimizersGiveModelZoosWeightsAndState) {
  const Settings file = golden("optimizers.json");
  std::set<std::string> names;
  for (const Settings& example : file["cases"]) {
    SCOPED_TRACE(example["optimizer"].dump() + example["args"].dump());
    names.insert(example["optimizer"]);
    const std::unique_ptr<Backend> backend =
        makeBackend({withGivenGradients(tensorsFrom(file["initial"])),
                     Optimizer(example["optimizer"].get<std::string>(), example["args"])},
                    options());
    backend->prepareTraining(tensorsFrom(file["gradients"][0], "", "_gradient"));
    for (int step = 0; step < 8; ++step) {
      backend->accumulate(tensorsFrom(file["gradients"][step], "", "_gradient"));
      backend->update();
      ASSERT_TRUE(areClose(backend->weights(), tensorsFrom(example["after_step"][step], "model."), 0, 2e-6))
          << "step " << step + 1;
    }
    for (const Parameter& parameter : backend->learner().parameters()) {
      Tensors state = {{"weight", at::zeros({})}};
      Tensors expected = state;
      for (const auto& [slot, tensor] : parameter.state) state[slot] = backend->hostView(tensor);
      expected.merge(tensorsFrom(example["final_state"][parameter.name.substr(6)]));
      EXPECT_TRUE(areClose(state, expected, 1e-5, 0));
    }
  }
  EXPECT_EQ(file["cases"].size(), 31);
  EXPECT_EQ(names.size(), 14);
}

TEST_P(Update, SchedulersGiveModelZoosValuesButForTwoQuirks) {
  const Settings cases = golden("schedulers.json")["cases"];
  ASSERT_EQ(cases.size(), 28);
  int quirks = 0;
  for (const Settings& example : cases) {
    std::vector<double> expected = example["values"];
    const std::string text = example["config"].dump();
    if (text.find("WarmRestarts") != std::string::npos) {
      ++quirks;
      for (int step = 4; step < 16; ++step) expected[step] = expected[step % 4];
    } else if (text.find("SequentialLR", 3) != std::string::npos) {
      // From step 3 the inner sequence falls in a straight line from 0.1 to 0, over 8 steps.
      ++quirks;
      for (int step = 3; step < 16; ++step) expected[step] = std::max(0.0, 0.1 - 0.0125 * (step - 3));
    }
    EXPECT_THAT(valuesOf(example["config"], example.value("adjust_learning_rate", 1.0)),
                ::testing::Pointwise(::testing::DoubleNear(1e-7), expected))
        << text;
  }
  EXPECT_EQ(quirks, 2);
}

TEST_P(Update, TagsLimitSchedulersAndBiasesAreSparedDecay) {
  const Tensors ones = {{"a", at::ones({1})}, {"b", at::ones({1})}, {"b_bias", at::ones({1})}};
  Tensors batch;
  for (const auto& [name, value] : ones) batch[name + "_gradient"] = value;
  const Task task = {withGivenGradients(ones), [&](int) { return batch; }};
  Recipe recipe = recipeFor(
      task, "SGD: {lr: 0.5, weight_decay: 1, params: [{params: 'b*', tag: slow}, {params: model.a, tag: free}]}");
  recipe.schedulers = {
      Scheduler("ConstantLR", {{"learning_rate", 0.125}, {"param_group_tags", "slow"}}),
      Scheduler([](const at::Tensor& step) { return step + 2; }, Scheduler::Target::WeightDecay, {"free"})};
  const Tensors expected =
      tensorsFrom({{"a", {1 - 0.5 * 3}}, {"b", {1 - 0.125 * 2}}, {"b_bias", {1 - 0.125}}}, "model.");
  EXPECT_TRUE(areClose(train(recipe, task, options(), 1).weights[0], expected, 0, 0));
}

TEST_P(Update, ClippingLimitsTheNormOrEachValue) {
  const Task task = constantGradient(at::zeros({2}), at::tensor({3.0F, -4.0F}));
  const auto stepWith = [&](std::optional<double> norm, std::optional<double> value) {
    Recipe recipe = recipeFor(task, "SGD: {lr: 1}");
    recipe.precision = {.maxGradientNorm = norm, .maxGradientValue = value};
    return train(recipe, task, options(), 1).weights[0];
  };
  EXPECT_TRUE(areClose(stepWith(1, {}), {{"model.w", at::tensor({-0.6F, 0.8F})}}, 0, 1e-6));
  EXPECT_TRUE(areClose(stepWith(10, {}), {{"model.w", at::tensor({-3.0F, 4.0F})}}, 0, 0));
  EXPECT_TRUE(areClose(stepWith({}, 3.5), {{"model.w", at::tensor({-3.0F, 3.5F})}}, 0, 0));
}

TEST_P(Update, GradientsAddUpUntilTheUpdate) {
  const auto batch = [](double value) { return Tensors{{"w_gradient", at::full({2}, value)}}; };
  const std::unique_ptr<Backend> backend =
      makeBackend({withGivenGradients({{"w", at::ones({2})}}), Optimizer("SGD", {{"lr", 1}})}, options());
  backend->prepareTraining(batch(0));
  backend->accumulate(batch(1));
  backend->accumulate(batch(2));
  backend->update();
  backend->accumulate(batch(4));
  EXPECT_TRUE(areClose(backend->weights(), {{"model.w", at::full({2}, -2.0)}}, 0, 0));
  EXPECT_TRUE(areClose(backend->gradients(), {{"model.w", at::full({2}, 4.0)}}, 0, 0));
}

INSTANTIATE_TEST_SUITE_P(OnBothDevices, Update, bothDevices(), Update::nameOf);

TEST(ParameterGroups, ComeInModelZoosOrder) {
  const std::shared_ptr<Model> model = tinyGptConfig().build(at::kCPU, 0);
  std::vector<std::tuple<size_t, double, double>> found;
  for (const ParameterGroup& group :
       Optimizer::read(yaml("Adam: {weight_decay: 0.1, adjust_learning_rate: {decoder_input_ffn: 0.5, embedding: 2}}"))
           .groupParameters(*model)) {
    EXPECT_EQ(group.settings["weight_decay"], 0);
    found.emplace_back(group.parameters.size(), group.settings["l2_regularization_rate"], group.rateScale);
  }
  // Two layers, each with 6 matrices, 6 biases and 2 norms; two tables; and the last norm.
  EXPECT_THAT(found, ::testing::ElementsAre(std::tuple(2, 0.1, 0.5), std::tuple(2, 0.1, 2), std::tuple(10, 0.1, 1),
                                            std::tuple(22, 0, 1)));
}

TEST(ParameterGroups, MupScalesRatesUnlessTheOptimizerDoes) {
  zoo::Gpt2Config config = tinyGptConfig();
  config.mupBaseHiddenSize = 15;
  config.mupBaseFilterSize = 30;
  config.nonlinearity = "swiglu";
  const auto scalesUnder = [&](const std::string& optimizer) {
    std::vector<std::pair<size_t, double>> found;
    for (const ParameterGroup& group : Optimizer::read(yaml(optimizer)).groupParameters(*config.build(at::kCPU, 0)))
      found.emplace_back(group.parameters.size(), group.rateScale);
    return found;
  };
  using std::pair;
  // Attention, the two widening matrices and the narrowing one of two layers; then the tables, and all that is spared.
  EXPECT_THAT(scalesUnder("SGD: {}"),
              ::testing::ElementsAre(pair(8, 0.5), pair(4, 0.5), pair(2, 0.25), pair(2, 1), pair(24, 1)));
  EXPECT_THAT(scalesUnder("SGD: {adjust_learning_rate: {decoder_kernel: 1}}"),
              ::testing::ElementsAre(pair(16, 1), pair(24, 1)));
  EXPECT_THAT(scalesUnder("SGD: {adjust_learning_rate: {decoder_kernel: 3}}"),
              ::testing::ElementsAre(pair(14, 3), pair(2, 1), pair(24, 1)));
}

TEST(ParameterGroups, ThoseThatTheSchedulersLeaveOutAreWarnedOf) {
  const auto warningsWith = [](const std::string& glob) {
    Recipe recipe = recipeFor(gptTask(), fmt::format("SGD: {{params: [{{params: '{}', tag: x}}]}}", glob));
    recipe.schedulers = {Scheduler("ConstantLR", {{"learning_rate", 1e-4}, {"param_group_tags", "x"}})};
    const Warnings warnings;
    makeBackend(recipe, onCpu());
    return warnings.text();
  };
  EXPECT_EQ(warningsWith("*"), "");
  EXPECT_THAT(warningsWith("*decoder*"), ::testing::ContainsRegex("cover .*embedding.* own lr, 0.1, applies"));
}

TEST(OptimizerSettings, AMistakeWithinATrainersArgumentsOnlyThrows) {
  const auto build = [] {
    Trainer({.optimizer = Optimizer("Adma"), .backend = {.modelDir = "a/path/long/enough/to/be/on/the/heap"}});
  };
  EXPECT_THAT(build, failsWith(Status::InvalidInput, "'Adma' is not one of"));
}

TEST(OptimizerSettings, MistakesAreNamed) {
  const auto building = [](const std::string& optimizer, const std::string& schedulers = "[]") {
    return [=] {
      Recipe recipe = recipeFor(mlpTask(), optimizer);
      for (const YamlValue& item : yaml(schedulers).items()) recipe.schedulers.push_back(Scheduler::read(item));
      makeBackend(recipe, onCpu());
    };
  };
  const auto isInvalid = [](const std::string& text) { return failsWith(Status::InvalidInput, text); };
  const std::string constant = "ConstantLR: {learning_rate: 1}";
  EXPECT_THAT(building("Muon: {}"), failsWith(Status::Unsupported, "does not support Muon"));
  EXPECT_THAT(building("Adafactor: {relative_step: true}"), failsWith(Status::Unsupported, "supports only false"));
  EXPECT_THAT(building("Lion: {beta: 1}"), isInvalid("did you mean 'betas'"));
  EXPECT_THAT(building("Lamb: {betas: [0.9, 1]}"), isInvalid("Lamb.betas[1]: must be below 1"));
  EXPECT_THAT(building("SGD: {params: [{params: '*.wieght', tag: x}]}"), isInvalid("matches no parameter"));
  EXPECT_THAT(building("SGD: {adjust_learning_rate: {embedding: 2}}"), isInvalid("has no groups"));
  EXPECT_THAT(building("Rprop: {}", constant), isInvalid("could change nothing"));
  EXPECT_THAT(building("SGD: {}", fmt::format("[{0}, {0}]", constant)), isInvalid("both set the lr"));
  EXPECT_THAT(building("SGD: {}", "ConstantWD: {val: 1, param_group_tags: x}"), isInvalid("the tag 'x'"));
  EXPECT_THAT(building("SGD: {}", fmt::format("SequentialLR: {{schedulers: [{0}, {0}]}}", constant)),
              isInvalid("needs total_iters"));
  EXPECT_THAT(building("SGD: {}", fmt::format("SequentialWD: {{schedulers: [{}]}}", constant)),
              isInvalid("another quantity"));
  EXPECT_THAT([] { Optimizer("SGD"); }, isInvalid("'lr' is missing"));
}

}  // namespace
}  // namespace waferloom::testing
