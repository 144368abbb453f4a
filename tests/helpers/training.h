// What the tests that train share: small models, batches for them, and the definition of "matches CPU".
#pragma once

#include <ATen/ATen.h>

#include "tests/helpers/scratch.h"
#include "trainer/step/backend.h"
#include "zoo/data/text_data.h"
#include "zoo/models/decoder_config.h"
#include "zoo/models/fc_mnist.h"

namespace waferloom::testing {

inline YamlValue yaml(const std::string& text) { return YamlValue::parse(text, "test.yaml"); }

/// A model, and a batch for each step.
struct Task {
  ModelFactory model;
  std::function<Tensors(int step)> batch;
};

inline zoo::Gpt2Config tinyGptConfig(double dropoutRate = 0) {
  return makeConfig<zoo::Gpt2Config>({{"vocab_size", 256},
                                      {"hidden_size", 30},
                                      {"filter_size", 120},
                                      {"num_hidden_layers", 2},
                                      {"num_heads", 3},
                                      {"max_position_embeddings", 13},
                                      {"dropout_rate", dropoutRate},
                                      {"attention_dropout_rate", dropoutRate}});
}

inline Task gptTask(const zoo::Gpt2Config& config = tinyGptConfig(), int64_t batchSize = 5) {
  return {zoo::factoryOf(config), [=](int step) {
            at::manual_seed(step);
            // Mostly small tokens, so that there is something to learn.
            const at::Tensor tokens = at::rand({batchSize, config.maxPositionEmbeddings + 1}).pow(4) * config.vocabSize;
            Tensors batch = zoo::nextTokenBatch(tokens.to(at::kInt));
            batch["attention_mask"][0].slice(0, 0, 3).zero_();
            return batch;
          }};
}

inline Task mlpTask() {
  const auto config = readConfig<zoo::FcMnistConfig>(yaml("{hidden_sizes: [24, 16], activation_fn: relu}"));
  return {zoo::factoryOf(config), [](int step) {
            at::manual_seed(step);
            return Tensors{{"inputs", at::randn({6, 1, 28, 28})}, {"labels", at::randint(10, {6}, at::kInt)}};
          }};
}

inline constexpr const char* kPlainSgd = "SGD: {lr: 0.1}";
inline constexpr const char* kAdamW = "AdamW: {lr: 1e-3, eps: 1e-6, weight_decay: 0.1}";

/// SGD is unclipped, so that the scale of the gradients shows in the weights.
inline Recipe recipeFor(const Task& task, const std::string& optimizer) {
  return {.model = task.model,
          .optimizer = Optimizer::read(yaml(optimizer)),
          .precision = {.maxGradientNorm = optimizer == kAdamW ? std::optional(1.0) : std::nullopt},
          .seed = 1};
}

inline BackendOptions onCpu() { return {.device = DeviceKind::Cpu}; }

inline BackendOptions onCsx(const ScratchFolder& folder, std::optional<GridSize> grid = {},
                            std::optional<GridSize> block = {}) {
  return {.compile = {.wafer = loadWafer(), .grid = grid}, .engine = {.block = block}, .modelDir = folder.path()};
}

inline BackendOptions onCycleEngine(const ScratchFolder& folder, const GridSize& grid) {
  BackendOptions options = onCsx(folder, grid);
  options.engine.kind = EngineKind::Cycle;
  return options;
}

/// For a suite that runs once on each device.
class OnEachDevice : public ::testing::TestWithParam<DeviceKind> {
 public:
  static std::string nameOf(const ::testing::TestParamInfo<DeviceKind>& info) {
    return info.param == DeviceKind::Cpu ? "cpu" : "csx";
  }

 protected:
  BackendOptions options(const std::string& subfolder = "run") const {
    BackendOptions options = onCsx(folder_, GridSize{5, 4});
    options.device = GetParam();
    options.modelDir /= subfolder;
    return options;
  }

 private:
  ScratchFolder folder_;
};

inline auto bothDevices() { return ::testing::Values(DeviceKind::Cpu, DeviceKind::Csx); }

inline std::string goldenPath(const std::string& name) { return WAFERLOOM_SOURCE_DIR "/tests/data/modelzoo/" + name; }
inline Settings golden(const std::string& name) { return Settings::parse(readFile(goldenPath(name))); }

/// Reads those under `state`, by their flat keys.
inline Tensors tensorsOf(const State& state) {
  Tensors tensors;
  for (const auto& [key, leaf] : state.leaves())
    if (const auto* tensor = leaf->as<State::Tensor>()) tensors[key] = tensor->read().clone();
  return tensors;
}

struct History {
  Tensors firstGradients;
  std::vector<float> losses;
  std::vector<Tensors> weights;
  /// In simulated samples a second: before the first step, which is the estimate, and after each.
  std::vector<std::optional<double>> rates;
};

inline History train(const Recipe& recipe, const Task& task, const BackendOptions& options, int steps) {
  const std::unique_ptr<Backend> backend = makeBackend(recipe, options);
  backend->prepareTraining(task.batch(0));
  const auto rate = [&] {
    const std::optional<SimulatedSpeed> speed = backend->simulatedSpeed("train");
    return speed ? std::optional(speed->samplesPerSecond) : std::nullopt;
  };
  History history = {.rates = {rate()}};
  for (int step = 0; step < steps; ++step) {
    history.losses.push_back(backend->accumulate(task.batch(step)).at("loss").item<float>());
    if (step == 0) history.firstGradients = backend->gradients();
    backend->update();
    history.weights.push_back(backend->weights());
    history.rates.push_back(rate());
  }
  return history;
}

/// Each tensor within `absolute`, plus `relative` of the expected one's largest value. NaN is close to nothing.
inline ::testing::AssertionResult areClose(const Tensors& actual, const Tensors& expected, double relative,
                                           double absolute) {
  if (expected.empty() || actual.size() != expected.size())
    return ::testing::AssertionFailure() << actual.size() << " tensors, expected " << expected.size();
  for (const auto& [name, wanted] : expected) {
    if (actual.at(name).sizes() != wanted.sizes() || actual.at(name).dtype() != wanted.dtype())
      return ::testing::AssertionFailure() << name << " has another shape or type";
    const auto error = (actual.at(name).to(at::kDouble) - wanted.to(at::kDouble)).abs().max().item<double>();
    const double allowed = relative * wanted.to(at::kDouble).abs().max().item<double>() + absolute;
    if (std::isnan(error) || error > allowed)
      return ::testing::AssertionFailure() << name << " is off by " << error << ", allowed " << allowed;
  }
  return ::testing::AssertionSuccess();
}

inline ::testing::AssertionResult gradientsMatch(const Tensors& actual, const Tensors& expected) {
  return areClose(actual, expected, 1e-4, 1e-7);
}

inline void expectSameTraining(const History& actual, const History& expected) {
  EXPECT_TRUE(gradientsMatch(actual.firstGradients, expected.firstGradients));
  EXPECT_THAT(actual.losses, ::testing::Pointwise(::testing::FloatNear(1e-4), expected.losses));
  for (size_t step = 0; step < expected.weights.size(); ++step)
    ASSERT_TRUE(areClose(actual.weights[step], expected.weights[step], 0, 1e-4)) << "after step " << step + 1;
}

inline void expectMatchesCpu(const Task& task, const BackendOptions& options, int steps = 20) {
  for (const char* optimizer : {kPlainSgd, kAdamW}) {
    SCOPED_TRACE(optimizer);
    const Recipe recipe = recipeFor(task, optimizer);
    expectSameTraining(train(recipe, task, options, steps), train(recipe, task, onCpu(), steps));
  }
}

}  // namespace waferloom::testing
