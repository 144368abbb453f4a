#include "tests/helpers/reports.h"
#include "tests/helpers/runs.h"
#include "trainer/storage/state_file.h"
#include "zoo/data/random_data.h"

namespace waferloom::testing {
namespace {

Tensors readSafetensors(const std::string& path) { return tensorsOf(*openStateFile(path).state.find("model")); }

/// In the order of the file's header, which in Model Zoo's files is that of the state dict.
Keys namesIn(const std::string& path) {
  const std::string bytes = readFile(path);
  uint64_t length = 0;
  std::memcpy(&length, bytes.data(), sizeof length);
  Settings header = Settings::parse(bytes.substr(sizeof length, length));
  header.erase("__metadata__");
  Keys names;
  for (const auto& [name, entry] : header.items()) names.push_back(name);
  return names;
}

Tensors under(const std::string& prefix, const Tensors& tensors) {
  Tensors found;
  for (const auto& [name, tensor] : tensors)
    if (name.starts_with(prefix)) found[name.substr(prefix.size())] = tensor;
  return found;
}

std::shared_ptr<const zoo::ModelConfig> modelOf(const YamlValue& section) {
  return zoo::modelRegistry().taggedBy("name").read(section).config;
}

/// The parameter is a folder under tests/data.
class ExpectedValues : public ::testing::TestWithParam<std::string> {
 public:
  static Keys foldersIn(const std::string& parent) {
    Keys folders;
    for (const auto& entry : std::filesystem::directory_iterator(WAFERLOOM_SOURCE_DIR "/tests/data/" + parent))
      if (exists(entry.path() / "model.yaml")) folders.push_back(parent + "/" + entry.path().filename().string());
    std::ranges::sort(folders);
    return folders;
  }
  static std::string nameOf(const ::testing::TestParamInfo<std::string>& info) {
    return info.param.substr(info.param.find('/') + 1);
  }

 protected:
  static std::string file(const std::string& name) {
    return fmt::format("{}/tests/data/{}/{}", WAFERLOOM_SOURCE_DIR, GetParam(), name);
  }

  static Task task() {
    return {[](c10::Device device, uint64_t seed) {
      return modelOf(YamlValue::load(file("model.yaml")).find("model").value())->build(device, seed);
    }};
  }

  /// Frozen tensors keep the values that the model gave them, which must be those of the file.
  static void loadWeights(Backend& backend) {
    const Tensors weights = readSafetensors(file("weights.safetensors"));
    Keys names;
    for (const auto& [name, tensor] : backend.learner().modelTensors()) {
      names.push_back(name);
      ASSERT_TRUE(weights.contains(name)) << name;
      if (tensor.requires_grad()) backend.hostView(tensor).copy_(weights.at(name));
      EXPECT_TRUE(areClose({{name, backend.hostView(tensor)}}, {{name, weights.at(name)}}, 0, 1e-6));
    }
    if (!GetParam().starts_with("modelzoo")) std::ranges::sort(names);
    EXPECT_EQ(names, namesIn(file("weights.safetensors")));
  }
};

TEST_P(ExpectedValues, AreTheNamesLogitsLossAndGradientsOnBothDevices) {
  const Tensors expected = readSafetensors(file("expected.safetensors"));
  const Tensors batch = under("batch.", expected);
  const ScratchFolder scratch;
  const BackendOptions tight =
      squeezed(recipeFor(task(), kPlainSgd), batch, inMicroBatches(onCsx(scratch, GridSize{2, 2}), 1), 0.3);
  for (const auto& [where, options] :
       {std::pair("on the CPU", onCpu()), std::pair("on CSX", onCsx(scratch, GridSize{3, 5})),
        std::pair("in micro-batches and too little SRAM", tight)}) {
    SCOPED_TRACE(where);
    const std::unique_ptr<Backend> backend = makeBackend(recipeFor(task(), kPlainSgd), options);
    backend->prepareTraining(batch);
    backend->prepareForward("eval", batch, {"logits"});
    backend->prepareValidation("metrics", batch);
    loadWeights(*backend);
    EXPECT_NEAR(backend->accumulate(batch).at("loss").item<float>(), expected.at("loss").item<float>(), 1e-5);
    EXPECT_TRUE(areClose(backend->gradients(), under("grad.", expected), 0, 1e-5));
    EXPECT_TRUE(areClose(under("logits", backend->forward("eval", batch)), under("logits", expected), 0, 1e-5));

    const at::Tensor hits = expected.at("logits").argmax(-1) == batch.at("labels");
    at::Tensor counted = at::ones_like(hits);
    for (const char* mask : {"attention_mask", "decoder_attention_mask", "masked_lm_mask"})
      if (batch.contains(mask)) counted = batch.at(mask);
    backend->forward("metrics", batch);
    EXPECT_EQ(backend->learner().metrics().back()->value(),
              (hits * counted).sum().item<double>() / counted.sum().item<double>());
  }
}

INSTANTIATE_TEST_SUITE_P(OfModelZoo, ExpectedValues, ::testing::ValuesIn(ExpectedValues::foldersIn("modelzoo")),
                         ExpectedValues::nameOf);
INSTANTIATE_TEST_SUITE_P(OfVariants, ExpectedValues, ::testing::ValuesIn(ExpectedValues::foldersIn("variants")),
                         ExpectedValues::nameOf);

TEST(ExpectedValuesAreThere, ForFourteenModelsAndFourteenVariants) {
  EXPECT_EQ(ExpectedValues::foldersIn("modelzoo").size(), 14);
  EXPECT_EQ(ExpectedValues::foldersIn("variants").size(), 14);
}

TEST(Models, StartFromTheSameWeightsOnBothDevices) {
  const ScratchFolder folder;
  const Recipe recipe = recipeFor(gptTask(), kPlainSgd);
  const std::unique_ptr<Backend> csx = makeBackend(recipe, onCsx(folder));
  csx->prepareTraining(gptTask().batch(0));
  EXPECT_TRUE(areClose(csx->weights(), makeBackend(recipe, onCpu())->weights(), 0, 1e-7));
}

TEST(Models, ActivationsThatAreWrittenOutAreTorchs) {
  const at::Tensor x = at::linspace(-30, 30, 241).requires_grad_();
  for (const auto& [name, expected] : Tensors{{"elu", at::elu(x)}, {"mish", at::mish(x)}, {"selu", at::selu(x)}}) {
    const at::Tensor found = zoo::activationNamed(name)(x);
    const auto slopeOf = [&](const at::Tensor& y) {
      y.sum().backward();
      return std::exchange(x.mutable_grad(), {});
    };
    EXPECT_TRUE(areClose({{name, found}, {"slope", slopeOf(found)}}, {{name, expected}, {"slope", slopeOf(expected)}},
                         0, 1e-5));
  }
}

/// The deviation of the first parameter whose name ends so.
double deviationOf(const std::string& model, const std::string& ending) {
  for (const auto& parameter : modelOf(yaml("{" + model + "}"))->build(at::kCPU, 1)->named_parameters())
    if (parameter.key().ends_with(ending)) return parameter.value().std().item<double>();
  return 0;
}

TEST(Models, StartWithModelZoosDeviations) {
  // What a normal keeps of its deviation when it is cut off at two.
  constexpr double kCut = 0.8796;
  const std::string sizes =
      ", vocab_size: 200, hidden_size: 96, filter_size: 192, num_hidden_layers: 2, max_position_embeddings: 4";
  const std::string gpt = "name: gpt2" + sizes;
  const std::string mup =
      gpt + ", mup_base_hidden_size: 24, mup_base_filter_size: 12, initializer: {name: normal, std: 1}";
  const std::string parallel = "name: gptj, output_layer_initializer: normal" + sizes;
  const std::string t5 =
      "name: t5, d_model: 100, d_kv: 16, d_ff: 400, src_vocab_size: 200, encoder_num_hidden_layers: 1, "
      "src_max_position_embeddings: 4, tgt_max_position_embeddings: 4, initializer_factor: 2";
  const std::string query = "proj_q_dense_layer.weight";
  const std::string output = "proj_output_dense_layer.weight";
  const std::string widening = "0.linear_layer.weight";
  const std::string narrowing = "1.linear_layer.weight";
  for (const auto& [model, ending, deviation] : std::vector<std::tuple<std::string, std::string, double>>{
           {gpt, widening, 0.02 * kCut},
           {gpt, narrowing, 0.01 * kCut},
           {gpt + ", share_embedding_weights: false", "lm_head.weight", 0.02},
           {gpt + ", initializer: xavier_normal", output, std::sqrt(1.0 / 96)},
           {gpt + ", ffn_initializer: {name: kaiming_uniform, mode: fan_out}", widening, std::sqrt(2.0 / 192)},
           {gpt + ", ffn_initializer: lecun_normal", widening, std::sqrt(1.0 / 96)},
           {gpt + ", initializer: {name: uniform, a: 1, b: 2}", query, std::sqrt(1.0 / 12)},
           {gpt + ", initializer: {name: truncated_normal, mean: 1, std: 1, a: 1, b: 9}", query,
            std::sqrt(1 - 2 / std::numbers::pi)},
           {gpt + ", initializer: eye", query, std::sqrt(95.0) / 96},
           {mup, query, 0.5},
           {mup, output, 0.02 * kCut / 4},
           {mup, narrowing, 0.02 * kCut / 8},
           {mup + ", output_layer_initializer: normal", output, 0.05 / 4},
           {mup + ", output_layer_initializer: normal", narrowing, 0.02 * kCut / 8},
           {parallel + ", mup_base_hidden_size: 24, mup_base_filter_size: 12", narrowing, 0.05 / 8},
           {parallel, query, 0.02 * kCut},
           {parallel, widening, 0.05},
           {"name: bert" + sizes, output, 0.02 * kCut},
           {t5, "word_embeddings.weight", 2},
           {t5, query, 2.0 / 40},
           {t5, narrowing, 2.0 / 20}})
    EXPECT_NEAR(deviationOf(model, ending) / deviation, 1, 0.03) << ending << " of " << model;
}

/// The parameter names an example.
class EveryFamily : public ::testing::TestWithParam<const char*> {
 protected:
  /// Without the dropout that some have, whose masks differ between the devices.
  static Task task() {
    const YamlValue example =
        YamlValue::load(fmt::format("{}/examples/models/{}.yaml", WAFERLOOM_SOURCE_DIR, GetParam()));
    const auto config = modelOf(example.find("trainer").value().find("init").value().find("model").value());
    return {std::bind_front(&zoo::ModelConfig::build, config), [=](int step) {
              return zoo::randomSamples(config->inputs(), 2, step)->gather(std::array<int64_t, 2>{0, 1});
            }};
  }
};

TEST_P(EveryFamily, HasTheCpusGradientsWithEachPeOnItsOwnSram) {
  const ScratchFolder folder;
  const Recipe recipe = recipeFor(task(), kPlainSgd);
  EXPECT_TRUE(gradientsMatch(train(recipe, task(), onCsx(folder, GridSize{9, 7}, GridSize{1, 1}), 1).firstGradients,
                             train(recipe, task(), onCpu(), 1).firstGradients));
}

TEST_P(EveryFamily, StaysNearFloat32InBfloat16) {
  const ScratchFolder folder;
  Recipe recipe = recipeFor(task(), kPlainSgd);
  const float wide = train(recipe, task(), onCpu(), 1).losses.front();
  recipe.precision.half = HalfType::Bfloat16;
  for (const BackendOptions& options : {onCpu(), onCsx(folder, GridSize{9, 7})}) {
    const float narrow = train(recipe, task(), options, 1).losses.front();
    EXPECT_NEAR(narrow / wide, 1, 0.01);
    EXPECT_NE(narrow, wide);
  }
}

INSTANTIATE_TEST_SUITE_P(OfExamples, EveryFamily, ::testing::Values("btlm", "gemma2", "mixtral", "bert", "t5", "vit"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace waferloom::testing
