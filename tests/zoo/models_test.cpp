#include "tests/helpers/training.h"
#include "trainer/storage/state_file.h"

namespace waferloom::testing {
namespace {

Tensors readSafetensors(const std::string& path) { return tensorsOf(*openStateFile(path).state.find("model")); }

Tensors under(const std::string& prefix, const Tensors& tensors) {
  Tensors found;
  for (const auto& [name, tensor] : tensors)
    if (name.starts_with(prefix)) found[name.substr(prefix.size())] = tensor;
  return found;
}

template <typename Config>
void expectModelZoosResults(const std::string& name,
                            std::shared_ptr<Model> (*make)(const Config&, c10::Device, uint64_t)) {
  const std::string folder = goldenPath(name);
  YamlMap section = YamlMap(YamlValue::load(folder + "/model.yaml")).section("model");
  const Config config = Config::read(section);
  const Tensors weights = under("model.", readSafetensors(folder + "/weights.safetensors"));
  const Tensors expected = readSafetensors(folder + "/expected.safetensors");
  const Task task = {[&](c10::Device, uint64_t seed) {
    std::shared_ptr<Model> model = make(config, at::kCPU, seed);
    const auto parameters = model->named_parameters();
    EXPECT_THAT(parameters.keys(), ::testing::SizeIs(weights.size()));
    for (const auto& parameter : parameters) parameter.value().detach().copy_(weights.at(parameter.key()));
    return model;
  }};

  const ScratchFolder scratch;
  const Tensors batch = under("batch.", expected);
  for (const BackendOptions& options : {onCpu(), onCsx(scratch, GridSize{3, 5})}) {
    const std::unique_ptr<Backend> backend = makeBackend(recipeFor(task, kPlainSgd), options);
    backend->prepareTraining(batch);
    backend->prepareForward("eval", batch, {"logits"});
    backend->prepareValidation("metrics", batch);
    EXPECT_NEAR(backend->accumulate(batch).at("loss").item<float>(), expected.at("loss").item<float>(), 1e-5);
    EXPECT_TRUE(areClose(backend->gradients(), under("grad.", expected), 0, 1e-5));
    const Tensors outputs = backend->forward("eval", batch);
    EXPECT_TRUE(areClose(under("logits", outputs), under("logits", expected), 0, 1e-5));
    const at::Tensor hits = expected.at("logits").argmax(-1) == batch.at("labels");
    const at::Tensor counted = batch.contains("attention_mask") ? batch.at("attention_mask") : at::ones_like(hits);
    backend->forward("metrics", batch);
    EXPECT_EQ(backend->learner().metrics().back()->value(),
              (hits * counted).sum().item<double>() / counted.sum().item<double>());
  }
}

TEST(Models, Gpt2HasModelZoosNamesAndResults) { expectModelZoosResults("tiny_gpt2", zoo::makeGpt2); }
TEST(Models, FcMnistHasModelZoosNamesAndResults) { expectModelZoosResults("tiny_fc_mnist", zoo::makeFcMnist); }

TEST(Models, Gpt2StartsFromTheSameTruncatedNormalsOnBothDevices) {
  const ScratchFolder folder;
  const Recipe recipe = recipeFor(gptTask(), kPlainSgd);
  const std::unique_ptr<Backend> csx = makeBackend(recipe, onCsx(folder));
  csx->prepareTraining(gptTask().batch(0));
  const Tensors weights = csx->weights();
  EXPECT_TRUE(areClose(weights, makeBackend(recipe, onCpu())->weights(), 0, 1e-7));

  // A normal cut off at two deviations keeps 0.8796 of its deviation. Residual outputs shrink by sqrt(2 x 2 layers).
  const std::string layer = "model.transformer_decoder.layers.1.ffn.ffn.";
  for (const auto& [name, deviation] :
       {std::pair(layer + "0.linear_layer.weight", 0.02), std::pair(layer + "1.linear_layer.weight", 0.01)}) {
    EXPECT_NEAR(weights.at(name).std().item<double>() / deviation, 0.8796, 0.03);
    EXPECT_NEAR(weights.at(name).abs().max().item<double>() / deviation, 1.99, 0.0101);
  }
}

}  // namespace
}  // namespace waferloom::testing
