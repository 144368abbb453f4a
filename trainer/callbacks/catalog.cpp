#include "trainer/callbacks/catalog.h"

#include <spdlog/spdlog.h>

#include <ranges>
#include <set>
#include <sstream>

#include "support/text.h"
#include "trainer/config.h"

namespace waferloom {
namespace {

struct Catalog {
  std::map<std::string, CallbackReader> readers;
  std::vector<std::string> defaults;
  std::vector<std::string> unsupported;
};

template <typename Kind>
std::shared_ptr<Callback> withoutArguments(YamlMap& /*arguments*/) {
  return std::make_shared<Kind>();
}

CallbackReader withoutEffect(const std::string& when) {
  return [=](YamlMap& arguments) {
    spdlog::info("{}: has no effect {}", arguments.value().place(), when);
    for (const auto& [key, value] : arguments.value().entries()) arguments.find(key);
    return nullptr;
  };
}

/// A list, or one text with commas.
std::vector<std::string> readNames(YamlMap& arguments, const std::string& key, const std::string& fallback) {
  std::vector<std::string> names;
  for (const YamlValue& item : arguments.list(key)) {
    std::istringstream parts(item.text());
    for (std::string part; std::getline(parts, part, ',');) names.emplace_back(trimmed(part));
  }
  return names.empty() ? std::vector{fallback} : names;
}

/// The batch is never split, which is what `auto`, null and any size that holds it ask for.
void requireWholeBatches(const YamlValue& size, const std::vector<int64_t>& batchSizes) {
  if (size.isMap() || size.text() == "explore")
    size.unsupported("waferloom does not explore micro-batch sizes; use auto");
  if (size.text() == "auto") return;
  const int64_t samples = size.integer();
  for (const int64_t batchSize : batchSizes)
    if (samples < batchSize)
      size.unsupported(
          fmt::format("waferloom does not split a batch of {} into micro-batches; use auto, or a batch_size of {} with "
                      "grad_accum_steps",
                      batchSize, samples));
}

CallbackReader flagsFor(const std::vector<int64_t>& batchSizes) {
  return [=](YamlMap& flags) {
    if (const std::optional<YamlValue> size = flags.find("csx.performance.micro_batch_size"))
      requireWholeBatches(*size, batchSizes);
    flags.acceptWithoutEffect({"csx.performance.transfer_processes"});
    for (const auto& [key, value] : flags.value().entries())
      if (key.starts_with("csx.debug.")) flags.acceptWithoutEffect({key});
    return nullptr;
  };
}

std::shared_ptr<Callback> readLoadStates(YamlMap& arguments) {
  const std::vector<std::string> keys = readNames(arguments, "load_checkpoint_states", "all");
  return keys == std::vector<std::string>{"all"} ? nullptr : std::make_shared<LoadCheckpointStates>(keys);
}

std::shared_ptr<Callback> readSaveState(YamlMap& arguments) {
  const std::optional<YamlValue> name = arguments.find("checkpoint_name");
  std::vector<std::string> keys = readNames(arguments, "checkpoint_states", "model");
  for (std::string& key : keys)
    key = arguments.value().nameAmong(key,
                                      {"model", "optimizer", "schedulers", "grad_scaler", "dataloader", "global_step",
                                       "random_state", "skipped_samples"},
                                      {});
  return std::make_shared<SaveCheckpointState>(arguments.require("k").integer(), keys,
                                               name ? name->text() : SaveCheckpointState::kDefaultName);
}

std::shared_ptr<Callback> readKeepN(YamlMap& arguments) {
  const std::optional<YamlValue> count = arguments.find("n");
  return count ? std::make_shared<KeepNCheckpoints>(count->integer()) : nullptr;
}

std::shared_ptr<Callback> readTensorBoard(YamlMap& arguments) {
  arguments.refuseUnless("legacy_event_dirs", "false");
  return std::make_shared<TensorBoardLogger>(findFolder(arguments, "summary_dir"));
}

Catalog callbackCatalog(const CallbackContext& context) {
  std::vector<int64_t> allBatchSizes = context.trainingBatchSizes;
  std::ranges::copy(context.validationBatchSizes, std::back_inserter(allBatchSizes));
  Catalog catalog = {
      .readers =
          {
              // The loop itself checks the loss.
              {"CheckLoss", [](YamlMap& /*arguments*/) { return nullptr; }},
              {"ComputeNorm", withoutArguments<ComputeNorm>},
              {"CountParams",
               [](YamlMap& arguments) {
                 arguments.refuse({"search_and_replace"});
                 return std::make_shared<CountParams>();
               }},
              {"DebugArgsPath", withoutEffect("here")},
              {"DumpAvailableTensorNames", withoutArguments<DumpAvailableTensorNames>},
              {"DurationProfiler", withoutArguments<DurationProfiler>},
              {"FlopUtilization", withoutArguments<FlopUtilization>},
              {"GlobalFlags", flagsFor(allBatchSizes)},
              {"HFCacheDir", withoutEffect("here")},
              {"KeepNCheckpoints", readKeepN},
              {"LoadCheckpointStates", readLoadStates},
              {"LogInputSummaries", withoutArguments<LogInputSummaries>},
              {"LogOptimizerParamGroup",
               [](YamlMap& arguments) {
                 return std::make_shared<LogOptimizerParamGroup>(readNames(arguments, "keys", "lr"));
               }},
              {"LogSparsity", withoutEffect("without sparsity")},
              {"ModelEvalMetrics", withoutArguments<ModelEvalMetrics>},
              {"ModelZooParamsMetadata",
               [params = context.params](YamlMap& /*arguments*/) {
                 return params.is_null() ? nullptr : std::make_shared<ModelZooParamsMetadata>(params);
               }},
              {"NaNChecker", withoutArguments<NaNChecker>},
              {"RateProfiler", withoutArguments<RateProfiler>},
              {"SamplesStreamedInfo", withoutArguments<SamplesStreamedInfo>},
              {"SaveCheckpointState", readSaveState},
              {"SavePerformanceData", withoutArguments<SavePerformanceData>},
              {"ScopedTrainFlags", flagsFor(context.trainingBatchSizes)},
              {"ScopedValidateFlags", flagsFor(context.validationBatchSizes)},
              {"SkipSamples",
               [](YamlMap& arguments) {
                 return std::make_shared<SkipSamples>(arguments.require("n").integer(0, int64_t{1} << 48));
               }},
          },
      .defaults = {"LogOptimizerParamGroup", "ComputeNorm", "ModelEvalMetrics", "RateProfiler", "DurationProfiler",
                   "ModelZooParamsMetadata", "FlopUtilization", "SavePerformanceData", "DumpAvailableTensorNames",
                   "SamplesStreamedInfo"},
      .unsupported = {"BigCodeEvalHarness", "DumpActivations", "EleutherEvalHarness", "EmailNotification", "Lora",
                      "SelectiveGrad", "SlackNotification", "WeightCompression"}};
  catalog.readers.insert(context.readers.begin(), context.readers.end());
  return catalog;
}

Catalog loggerCatalog() {
  return {.readers = {{"ProgressLogger", withoutArguments<ProgressLogger>},
                      {"TelemetryLogger", withoutEffect("here")},
                      {"TensorBoardLogger", readTensorBoard}},
          .defaults = {"ProgressLogger", "TensorBoardLogger"},
          .unsupported = {"WandbLogger"}};
}

struct Chosen {
  Callbacks callbacks;
  std::set<std::string> turnedOff;
};

/// Those of the list, and then the defaults that it does not mention.
Chosen choose(const Catalog& catalog, const std::vector<YamlValue>& list) {
  const auto keys = std::views::keys(catalog.readers);
  const std::vector<std::string> supported(keys.begin(), keys.end());
  std::vector<std::string> known = supported;
  std::ranges::copy(catalog.unsupported, std::back_inserter(known));

  Chosen chosen;
  std::vector<std::string> unmentioned = catalog.defaults;
  const auto add = [&](const std::string& name, const YamlValue& given) {
    YamlMap arguments(given);
    if (std::shared_ptr<Callback> callback = catalog.readers.at(name)(arguments))
      chosen.callbacks.push_back(std::move(callback));
    arguments.finish();
  };
  for (const YamlValue& item : list) {
    const auto [spelling, arguments] = item.onlyEntry();
    const std::string name = arguments.nameAmong(spelling, arguments.isNull() ? known : supported, catalog.unsupported);
    std::erase(unmentioned, name);
    if (arguments.isNull()) {
      chosen.turnedOff.insert(name);
    } else {
      add(name, arguments);
    }
  }
  for (const std::string& name : unmentioned) add(name, YamlValue::fromSettings({}, name));
  return chosen;
}

Loggers chooseLoggers(const std::vector<YamlValue>& list) {
  Loggers loggers;
  for (const std::shared_ptr<Callback>& logger : choose(loggerCatalog(), list).callbacks)
    loggers.push_back(std::static_pointer_cast<Logger>(logger));
  return loggers;
}

}  // namespace

Callbacks defaultCallbacks() { return choose(callbackCatalog({}), {}).callbacks; }
Loggers defaultLoggers() { return chooseLoggers({}); }

void readCallbacks(YamlMap& init, const CallbackContext& context, TrainerOptions& options) {
  for (const YamlValue& item : init.list("callbacks"))
    if (const auto [name, arguments] = item.onlyEntry(); loggerCatalog().readers.contains(name))
      arguments.invalid("is a logger; list it under `loggers`");
  Chosen chosen = choose(callbackCatalog(context), init.list("callbacks"));
  options.callbacks = std::move(chosen.callbacks);
  options.checksLoss = !chosen.turnedOff.contains("CheckLoss");
  options.loggers = chooseLoggers(init.list("loggers"));
}

}  // namespace waferloom
