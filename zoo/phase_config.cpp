#include "zoo/phase_config.h"

#include "trainer/config/reference.h"
#include "zoo/models/initializers.h"
#include "zoo/sample_text.h"

namespace waferloom::zoo {
namespace {

constexpr const char* kProcessorTag = "data_processor";

Settings schemaDefinitions() {
  Settings definitions = {{"trainer", PhaseConfig().schema()}};
  modelRegistry().define(definitions, Key("name", "model_name"));
  initializerRegistry().define(definitions, "name");
  dataRegistry().define(definitions, kProcessorTag);
  defineTrainerChoices(definitions);
  return definitions;
}

/// Registers the callbacks that live in this room, before any field is read.
const Config::Source& withOwnCallbacks(const Config::Source& source) {
  static std::once_flag once;
  std::call_once(once, [] { addSampleText(callbackRegistry()); });
  return source;  // NOLINT(bugprone-return-const-ref-from-parameter): it only passes through.
}

}  // namespace

Type<Registry<ModelConfig>::Choice> modelType() {
  auto type = modelRegistry().taggedBy({"name", "model_name"}, "add it, or a flag such as --model gpt2");
  type.read = [read = type.read](const YamlValue& given) {
    // A file need not name its model, but these keys say what kind it is.
    for (const char* part : {"image_model", "image_model_list", "text_model"})
      if (given.find(part)) given.unsupported("waferloom does not support multimodal models");
    return read(given);
  };
  return type;
}

Type<LoaderChoice> loaderType() { return dataRegistry().taggedBy(kProcessorTag); }

Type<CheckpointPaths> oneCheckpointType() {
  Type<CheckpointPaths> type =
      checkpointPathsType().where("one checkpoint; only validate_all takes several",
                                  [](const CheckpointPaths& paths) { return paths.size() == 1; });
  type.schema["title"] = "path, or null";
  return type;
}

PhaseConfig::PhaseConfig(const Source& source) : Config(withOwnCallbacks(source)) {}

LoaderChoices PhaseConfig::loaders() const {
  LoaderChoices all;
  const auto add = [&](const LoaderChoices& more) { all.insert(all.end(), more.begin(), more.end()); };
  if (fit) add({fit->training});
  if (fit) add(fit->validation);
  if (validate) add(validate->validation);
  if (validateAll) add(validateAll->validation);
  return all;
}

void PhaseConfig::check() {
  if (!isSound({"init"})) return;
  const Inputs inputs = init.model->inputs();
  for (const LoaderChoice& loader : loaders()) attempt([&] { loader->requireFits(inputs); });
}

Settings configSchema() {
  const auto holding = [](const Settings& trainer) {
    return Settings{{"type", "object"},
                    {"properties", {{"trainer", trainer}}},
                    {"required", {"trainer"}},
                    {"additionalProperties", false}};
  };
  const Settings phase = types::definedAs("trainer");
  Settings schema = {{"$schema", "http://json-schema.org/draft-07/schema#"}, {"title", "A config for waferloom"}};
  schema.update(holding({{"if", {{"type", "array"}}}, {"then", {{"items", holding(phase)}}}, {"else", phase}}));
  schema["definitions"] = schemaDefinitions();
  return schema;
}

std::string configReference() {
  return "# Every key\n\n`waferloom config schema --markdown` writes this page from the config classes.\n" +
         referenceFrom(schemaDefinitions(), "trainer");
}

}  // namespace waferloom::zoo
