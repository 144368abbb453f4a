#include "zoo/data/data_config.h"

#include <fmt/ranges.h>

#include "support/text.h"
#include "zoo/data/checked_data.h"
#include "zoo/data/shards.h"

namespace waferloom::zoo {

Type<Keys> pathsType() {
  return types::listOf(types::path()).where("not empty", [](const Keys& paths) { return !paths.empty(); });
}

void DataConfig::check() {
  if (!usesSeed() && isSound({"shuffle"})) noteWithoutEffect({"shuffle_seed"}, "without shuffle");
}

std::vector<YamlValue> DataConfig::paths() const { return pathsAt({"data_dir"}); }

std::vector<YamlValue> DataConfig::pathsAt(const Keys& keys) const {
  std::vector<YamlValue> items;
  for (const std::string& key : keys)
    if (const std::optional<YamlValue> value = given(key)) std::ranges::copy(value->items(), std::back_inserter(items));
  return items;
}

std::map<std::string, int64_t> DataConfig::extents() const {
  std::map<std::string, int64_t> all;
  for (const Length& length : lengths()) all[length.extent] = length.value;
  return all;
}

Inputs DataConfig::ownInputs() const {
  Inputs inputs;
  for (const std::string& name : gives()) inputs.push_back({name, Input::Kind::AsGiven, {Extent()}});
  if (inputs.empty())
    place().unsupported(
        "this data_processor goes by the inputs of a built-in model; give main a train_data_fn instead");
  return inputs;
}

void DataConfig::requireFits(const Inputs& inputs) const {
  if (inputs.empty()) return;
  const Keys arrays = gives();
  Keys lacking;
  for (const Input& input : inputs)
    if (!input.isOptional && !arrays.empty() && std::ranges::count(arrays, input.name) == 0)
      lacking.push_back(input.name);
  if (!lacking.empty())
    place().invalid(
        fmt::format("this data_processor gives no {}, which the model needs; ArrayDataProcessor feeds any model",
                    fmt::join(lacking, ", ")));
  for (const Length& length : lengths())
    for (const Input& input : inputs)
      for (const Extent& extent : input.shape)
        if (extent.name == length.extent && extent.largest && length.value > extent.largest->value)
          placeOf(length.key)
              .invalid(fmt::format("is {}, but the model's {} is {}", length.value, extent.largest->key,
                                   extent.largest->value));
  requireOwnFit(inputs);
}

Keys DataConfig::missingPaths() const {
  Keys missing;
  for (const YamlValue& path : paths())
    if (std::error_code ignored; !exists(expandedPath(path), ignored)) missing.push_back(path.text());
  return missing;
}

DataLoader DataConfig::standIn(Inputs inputs) const {
  const Keys arrays = gives();
  std::erase_if(inputs,
                [&](const Input& input) { return input.isOptional && std::ranges::count(arrays, input.name) == 0; });
  return {standInFor(inputs, extents()), batchSize};
}

void DataConfig::requireWholeBatches(int64_t samples) const {
  const bool isPadded = epoch().remainder == Remainder::IsPaddedWithZeros;
  if (samples < (isPadded ? 1 : batchSize)) {
    Keys names;
    std::ranges::transform(paths(), std::back_inserter(names), &YamlValue::text);
    std::string selection;
    for (const char* key : {"data_subset", "num_samples"})
      if (given(key)) selection += fmt::format(" under {}", key);
    place().invalid(fmt::format("{} has {} samples{}, too few for one batch of {}",
                                names.empty() ? "the data" : firstFew(names), samples, selection, batchSize));
  }
  if (const int64_t rest = samples % batchSize; !dropsLast && !isPadded && rest != 0)
    placeOf("drop_last")
        .unsupported(fmt::format("the last batch would have {} samples and the others {}, but a step has one shape; "
                                 "set this to true, or use a "
                                 "batch size that divides {}",
                                 rest, batchSize, samples));
}

DataLoader DataConfig::loaderFor(const Inputs& inputs, bool needsValues) const {
  if (inputs.empty()) {
    const Inputs own = ownInputs();
    return loaderFor(own, needsValues || own.front().kind == Input::Kind::AsGiven);
  }
  requireFits(inputs);
  if (const Keys missing = missingPaths(); !needsValues && !missing.empty()) {
    place().warn(fmt::format("{} {} not exist, so the shapes of a batch come from the config", firstFew(missing),
                             missing.size() > 1 ? "do" : "does"));
    return standIn(inputs);
  }
  const SourcePtr source = open(inputs);
  if (!source && !needsValues) return standIn(inputs);
  if (!source)
    place().unsupported(
        "waferloom has no reader for this data_processor, so it only compiles. To train, save its batches as named "
        "arrays, and use ArrayDataProcessor");
  requireWholeBatches(source->size() == 0 ? 0 : epoch().samples.value_or(source->size()));
  const Settings where =
      given("data_dir") ? Settings{{"data_dir", placeOf("data_dir").toSettings()}} : Settings::object();
  return {checkedAgainst(inputs, source, where), batchSize, shuffles ? std::optional<uint32_t>(seed) : std::nullopt,
          epoch()};
}

Registry<DataConfig>& dataRegistry() {
  static auto registry = [] {
    Registry<DataConfig> all(
        "data processor",
        {"BertHDF5DataProcessor", "BertSumCSVDataProcessor", "BertTokenClassifierDataProcessor", "DPRHDF5DataProcessor",
         "DiffusionLatentImageNet1KProcessor", "DinoImageDataProcessor", "DpoHDF5DataProcessor",
         "LlavaHDF5MapDataProcessor", "MNLIDataProcessor", "MultimodalSimpleHDF5MapDataProcessor",
         "MultimodalRawDatasetProcessor", "RawDatasetProcessor", "SST2DataProcessor"});
    for (const auto add : {addHdf5Processors, addTextProcessors, addArrayProcessor, addBertProcessors,
                           addMnistProcessor, addRandomProcessor, addProcessorsWithoutReader})
      add(all);
    return all;
  }();
  return registry;
}

}  // namespace waferloom::zoo
