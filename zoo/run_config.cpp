#include "zoo/run_config.h"

#include <fmt/format.h>

#include "zoo/fc_mnist.h"
#include "zoo/gpt2.h"
#include "zoo/mnist_data.h"
#include "zoo/sample_text.h"
#include "zoo/text_data.h"

namespace waferloom::zoo {
namespace {

struct ZooModel {
  ModelFactory factory;
  /// Present for a language model; the other kind takes images.
  std::optional<TextShape> text;
};

ZooModel readModel(YamlMap section) {
  const std::optional<YamlValue> given = section.find("name", "model_name");
  const YamlValue name = given ? *given : section.require("name");
  const std::string known = name.nameAmong(name.text(), {"gpt2", "fc_mnist"},
                                           {"gpt3",
                                            "llama",
                                            "mistral",
                                            "bloom",
                                            "btlm",
                                            "jais",
                                            "starcoder",
                                            "santacoder",
                                            "gemma2",
                                            "mixtral",
                                            "gptj",
                                            "gpt-neox",
                                            "falcon",
                                            "bert",
                                            "bert/classifier",
                                            "bert/extractive_summarization",
                                            "bert/token_classifier",
                                            "t5",
                                            "transformer",
                                            "vision_transformer",
                                            "esm2",
                                            "dino",
                                            "dit",
                                            "llava",
                                            "multimodal_simple",
                                            "dpo",
                                            "dpr"});
  ZooModel model;
  if (known == "gpt2") {
    const Gpt2Config config = Gpt2Config::read(section);
    model = {std::bind_front(makeGpt2, config), TextShape{config.maxPositionEmbeddings, config.vocabSize}};
  } else {
    model = {std::bind_front(makeFcMnist, FcMnistConfig::read(section))};
  }
  section.finish();
  return model;
}

DataLoader readLoader(const YamlValue& config, const ZooModel& model) {
  YamlMap loader(config);
  const YamlValue processor = loader.require("data_processor");
  const std::string name = processor.nameAmong(processor.text(), {"TextDataProcessor", "MNISTDataProcessor"},
                                               {"GptHDF5MapDataProcessor", "GptHDF5DataProcessor"});
  if (const std::string needed = model.text ? "TextDataProcessor" : "MNISTDataProcessor"; name != needed)
    processor.invalid(fmt::format("this model takes its batches from {}", needed));
  const int64_t batchSize = loader.require("batch_size").integer();
  const bool shuffles = loader.boolean("shuffle", /*fallback=*/!model.text);
  const auto seed = static_cast<uint32_t>(loader.integer("shuffle_seed", 0, 0, std::numeric_limits<uint32_t>::max()));
  const std::optional<YamlValue> dropLast = loader.find("drop_last", "drop_last_batch");
  loader.refuse({"micro_batch_size"});
  loader.acceptWithoutEffect({"num_workers", "prefetch_factor", "persistent_workers", "use_worker_cache", "repeat"});

  const std::shared_ptr<const Dataset> dataset = model.text ? readTextData(loader, *model.text) : readMnistData(loader);
  if (dataset->size() < batchSize)
    config.invalid(fmt::format("the data has {} samples{}, too few for one batch of {}", dataset->size(),
                               model.text ? fmt::format(" of {} bytes", model.text->length) : "", batchSize));
  if (const int64_t rest = dataset->size() % batchSize; dropLast && !dropLast->boolean() && rest != 0)
    dropLast->unsupported(
        fmt::format("the last batch would have {} samples and the others {}, but a step has one "
                    "shape; set this to true, or use a batch size that divides {}",
                    rest, batchSize, dataset->size()));
  return {dataset, batchSize, shuffles ? std::optional(seed) : std::nullopt};
}

std::vector<std::shared_ptr<Callback>> readCallbacks(const std::optional<YamlValue>& list, const ZooModel& model,
                                                     uint64_t seed) {
  const std::vector<std::string> absent = {"CheckLoss",           "ComputeNorm",
                                           "CountParams",         "DumpAvailableTensorNames",
                                           "DurationProfiler",    "EleutherEvalHarness",
                                           "FlopUtilization",     "GlobalFlags",
                                           "KeepNCheckpoints",    "LoadCheckpointStates",
                                           "LogInputSummaries",   "LogOptimizerParamGroup",
                                           "LogSparsity",         "Lora",
                                           "ModelEvalMetrics",    "ModelZooParamsMetadata",
                                           "NaNChecker",          "RateProfiler",
                                           "SamplesStreamedInfo", "SaveCheckpointState",
                                           "SavePerformanceData", "ScopedTrainFlags",
                                           "ScopedValidateFlags", "SkipSamples"};
  std::vector<std::shared_ptr<Callback>> callbacks;
  for (const YamlValue& item : list ? list->items() : std::vector<YamlValue>()) {
    const auto [name, arguments] = item.onlyEntry();
    if (arguments.isNull()) {
      // A null value turns a callback off, which the loop's own three cannot be.
      const std::vector<std::string> builtIn = {"CheckLoss", "ModelEvalMetrics", "RateProfiler"};
      if (std::ranges::count(builtIn, name) > 0) arguments.unsupported("is part of the loop and cannot be turned off");
      if (std::ranges::count(absent, name) == 0) arguments.nameAmong(name, {"SampleText"}, absent);
      continue;
    }
    arguments.nameAmong(name, {"SampleText"}, absent);
    if (!model.text) arguments.invalid("needs a language model");
    callbacks.push_back(readSampleText(arguments, *model.text, seed));
  }
  return callbacks;
}

YamlMap trainerSection(const YamlValue& root) {
  YamlMap file(root);
  if (const std::optional<YamlValue> legacy = file.find("runconfig"); legacy && !file.find("trainer"))
    legacy->unsupported("the legacy layout is not supported; use the one with a top-level `trainer:`");
  const YamlValue trainer = file.require("trainer");
  if (trainer.isList()) trainer.unsupported("a list of phases is not supported; run one at a time");
  file.finish();
  return YamlMap(trainer);
}

}  // namespace

RunConfig readRunConfig(const YamlValue& root, const Overrides& overrides) {
  YamlMap trainer = trainerSection(root);
  YamlMap init(trainer.require("init"));
  YamlMap fit(trainer.require("fit"));
  // These describe other commands.
  trainer.find("validate");
  trainer.find("validate_all");
  trainer.finish();

  const ZooModel model = readModel(YamlMap(init.require("model")));
  const BackendOptions backend = readBackendOptions(init, overrides);
  const TrainingLoop loop = readTrainingLoop(init, overrides);
  Recipe recipe = readRecipe(init);
  recipe.model = model.factory;
  auto callbacks = readCallbacks(init.find("callbacks"), model, recipe.seed);
  refuseMissingFeatures(init);
  init.finish();

  const YamlValue training = fit.require("train_dataloader");
  const std::optional<YamlValue> validation = fit.find("val_dataloader");
  fit.refuse({"ckpt_path"});
  fit.finish();
  RunConfig run{std::move(recipe), backend, loop, std::move(callbacks), readLoader(training, model)};
  if (validation)
    for (const YamlValue& loader : validation->items()) run.validation.push_back(readLoader(loader, model));
  return run;
}

}  // namespace waferloom::zoo
