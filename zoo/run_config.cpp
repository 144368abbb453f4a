#include "zoo/run_config.h"

#include <fmt/format.h>

#include "trainer/callbacks/catalog.h"
#include "trainer/config.h"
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
  const YamlValue name = given ? *given : section.require("name", "add it, or a flag such as --model gpt2");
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
  if (!shuffles) loader.acceptWithoutEffect({"shuffle_seed"}, "without shuffle");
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

/// The section of `trainer` that each mode reads, and its keys there.
struct ModeKeys {
  std::string section;
  std::string validation;
  std::string checkpoints;
};

ModeKeys keysOf(Mode mode) {
  if (mode == Mode::ValidateAll) return {"validate_all", "val_dataloaders", "ckpt_paths"};
  return {mode == Mode::Validate ? "validate" : "fit", "val_dataloader", "ckpt_path"};
}

void readData(YamlMap& trainer, const ZooModel& model, RunConfig& run) {
  const ModeKeys keys = keysOf(run.mode);
  const std::optional<YamlValue> given = trainer.find(keys.section);
  if (!given)
    trainer.value().invalid(fmt::format("has no `{}:` section, which this command needs; add one, with `{}:`",
                                        keys.section, trains(run.mode) ? "train_dataloader" : keys.validation));
  YamlMap section(*given);
  const std::optional<YamlValue> training =
      trains(run.mode) ? std::optional(section.require("train_dataloader")) : std::nullopt;
  const std::vector<YamlValue> validation =
      trains(run.mode) ? section.list(keys.validation) : section.require(keys.validation).items();
  run.checkpoints = readCheckpointPaths(section, keys.checkpoints);
  if (run.mode != Mode::ValidateAll && run.checkpoints.size() > 1)
    section.require(keys.checkpoints).invalid("names several checkpoints, which only validate_all takes");
  if (run.mode == Mode::Validate && validation.size() != 1)
    section.require(keys.validation).invalid("must be one loader; validate_all takes several");
  if (run.trainer.backend.goal != Goal::Run) section.acceptWithoutEffect({keys.checkpoints}, "when nothing is run");
  section.finish();

  if (training) run.training = readLoader(*training, model);
  if (run.mode != Mode::Train)
    for (const YamlValue& loader : validation) run.validation.push_back(readLoader(loader, model));
}

CallbackContext callbackContext(const RunConfig& run, const ZooModel& model) {
  CallbackContext context = {.params = run.params};
  if (run.training) context.trainingBatchSizes = {run.training->batchSize()};
  for (const DataLoader& loader : run.validation) context.validationBatchSizes.push_back(loader.batchSize());
  context.readers["SampleText"] = [text = model.text](YamlMap& arguments) {
    if (!text) arguments.value().invalid("needs a language model");
    return readSampleText(arguments, *text);
  };
  return context;
}

}  // namespace

std::vector<std::string> checkpointPathKeys(Mode mode) {
  return {"trainer", keysOf(mode).section, keysOf(mode).checkpoints};
}

RunConfig readRunConfig(const YamlValue& root, Mode mode) {
  YamlMap file(root);
  YamlMap trainer(file.require("trainer"));
  file.finish();
  YamlMap init(trainer.require("init"));
  for (const char* section : {"fit", "validate", "validate_all"}) trainer.find(section);
  trainer.finish();

  RunConfig run;
  run.mode = mode;
  run.params = root.toSettings();
  run.trainer = readTrainerOptions(init, trains(run.mode));
  const ZooModel model = readModel(YamlMap(init.require("model")));
  run.trainer.model = model.factory;
  // Before the data is opened, which takes a while.
  for (const char* list : {"callbacks", "loggers"}) init.find(list);
  init.finish();
  readData(trainer, model, run);
  if (trains(mode) && run.validation.empty() && run.trainer.loop.validates())
    init.section("loop").acceptWithoutEffect(
        {"eval_frequency"}, mode == Mode::Train ? "in the mode train; use train_and_eval" : "without a val_dataloader");
  if (mode == Mode::Train) run.trainer.loop.evalFrequency = 0;
  readCallbacks(init, callbackContext(run, model), run.trainer);
  return run;
}

void execute(const RunConfig& run) {
  Trainer trainer(run.trainer);
  try {
    if (trainer.runFolder()) trainer.runFolder()->saveParams(toYamlText(run.params));
    if (trains(run.mode)) {
      trainer.fit(run.training.value(), run.validation, run.checkpoints.front());
    } else if (run.mode == Mode::Validate) {
      trainer.validate(run.validation.front(), run.checkpoints.front());
    } else if (std::holds_alternative<Autoload>(run.checkpoints.front()) && run.trainer.backend.goal == Goal::Run) {
      const std::vector<std::filesystem::path> all = trainer.checkpoints().listSound();
      trainer.validateAll(run.validation, {all.begin(), all.end()});
    } else {
      trainer.validateAll(run.validation, run.checkpoints);
    }
  } catch (const std::exception& error) {
    logFailure(error.what());
    throw;
  }
}

}  // namespace waferloom::zoo
