// Optimizers, schedules and clipping, on both devices, against Model Zoo's own values or a formula.
#include <nlohmann/json.hpp>

#include "tests/helpers/formula_model.h"

namespace waferloom::testing {
namespace {

nlohmann::json golden(const std::string& name) {
  return nlohmann::json::parse(readFile(WAFERLOOM_SOURCE_DIR "/tests/data/modelzoo/" + name));
}

/// The golden "w" and "b" as one matrix, since they form one parameter group there.
at::Tensor stacked(const nlohmann::json& tensors) {
  std::vector<float> values;
  for (const nlohmann::json& row : {tensors["w"][0], tensors["w"][1], tensors["b"]})
    values.insert(values.end(), row.begin(), row.end());
  return at::tensor(values).view({3, 3});
}

/// The weight's gradient is the batch.
Task givenGradients(const at::Tensor& initial, const std::function<at::Tensor(int)>& gradient) {
  return {
      FormulaModel::factory({{"w", initial}},
                            [](const Tensors& all) { return Tensors{{"loss", (all.at("w") * all.at("g")).sum()}}; }),
      [=](int step) { return Tensors{{"g", gradient(step)}}; }};
}

class Update : public ::testing::TestWithParam<DeviceKind> {
 protected:
  BackendOptions options() const { return GetParam() == DeviceKind::Cpu ? onCpu() : onCsx(folder_, GridSize{2, 2}); }

 private:
  ScratchFolder folder_;
};

TEST_P(Update, OptimizersGiveModelZoosWeights) {
  const nlohmann::json file = golden("optimizers.json");
  const Task task =
      givenGradients(stacked(file["initial"]), [&](int step) { return stacked(file["gradients"][step]); });
  ASSERT_EQ(file["cases"].size(), 7);
  for (const nlohmann::json& example : file["cases"]) {
    nlohmann::json arguments = example["args"];
    // The class's default, which a config file does not have.
    arguments.emplace("lr", 1e-3);
    const std::string config = nlohmann::json{{example["optimizer"], arguments}}.dump();
    const History history = train(recipeFor(task, config), task, options(), 8);
    for (int step = 0; step < 8; ++step)
      ASSERT_TRUE(areClose(history.weights[step], {{"model.w", stacked(example["after_step"][step])}}, 0, 2e-6))
          << config << ", step " << step + 1;
  }
}

TEST_P(Update, SchedulesGiveModelZoosRates) {
  const Task task = givenGradients(at::zeros({2}), [](int) { return -at::ones({2}); });
  const nlohmann::json cases = golden("schedulers.json")["cases"];
  ASSERT_EQ(cases.size(), 6);
  for (const nlohmann::json& example : cases) {
    Recipe recipe = recipeFor(task, kPlainSgd);
    recipe.schedule = readSchedule(yaml(example["config"].dump()));
    const History history = train(recipe, task, options(), 16);
    double before = 0;
    for (int step = 0; step < 16; ++step) {
      const auto after = history.weights[step].at("model.w")[0].item<double>();
      EXPECT_NEAR(after - std::exchange(before, after), example["values"][step].get<double>(), 2e-7)
          << example["config"] << ", step " << step + 1;
    }
  }
}

TEST_P(Update, ClippingLimitsTheNormOrEachValue) {
  const Task task = givenGradients(at::zeros({2}), [](int) { return at::tensor({3.0F, -4.0F}); });
  const auto stepWith = [&](std::optional<double> norm, std::optional<double> value) {
    Recipe recipe = recipeFor(task, "SGD: {lr: 1}");
    recipe.maxGradientNorm = norm;
    recipe.maxGradientValue = value;
    return train(recipe, task, options(), 1).weights[0];
  };
  EXPECT_TRUE(areClose(stepWith(1, {}), {{"model.w", at::tensor({-0.6F, 0.8F})}}, 0, 1e-6));
  EXPECT_TRUE(areClose(stepWith(10, {}), {{"model.w", at::tensor({-3.0F, 4.0F})}}, 0, 0));
  EXPECT_TRUE(areClose(stepWith({}, 3.5), {{"model.w", at::tensor({-3.0F, 3.5F})}}, 0, 0));
}

TEST_P(Update, GradientsAddUpUntilTheUpdateAndVectorsAreSparedDecay) {
  const Task task = givenGradients(at::ones({2}), [](int step) { return at::full({2}, step + 1.0); });
  const std::unique_ptr<Backend> backend = makeBackend(recipeFor(task, "SGD: {lr: 1, weight_decay: 0.5}"), options());
  backend->prepareTraining(task.batch(0));
  backend->accumulate(task.batch(0));
  backend->accumulate(task.batch(1));
  backend->update();
  backend->accumulate(task.batch(3));
  EXPECT_TRUE(areClose(backend->weights(), {{"model.w", at::full({2}, -2.0)}}, 0, 0));
  EXPECT_TRUE(areClose(backend->gradients(), {{"model.w", at::full({2}, 4.0)}}, 0, 0));
}

INSTANTIATE_TEST_SUITE_P(OnBothDevices, Update, ::testing::Values(DeviceKind::Cpu, DeviceKind::Csx),
                         [](const auto& info) { return info.param == DeviceKind::Cpu ? "cpu" : "csx"; });

}  // namespace
}  // namespace waferloom::testing
