#include "trainer/callbacks/catalog.h"

#include <sstream>

#include "support/text.h"
#include "trainer/callbacks/flags.h"

namespace waferloom {
namespace {

using Context = CallbackContext;
using Built = std::shared_ptr<Callback>;

/// A list, or one text with commas. With `choices`, each name must be one of those.
Type<Keys> namesType(const Keys& choices = {}) {
  Type<Keys> names = types::listOf(types::text());
  names.read = [choices](const YamlValue& given) {
    Keys found;
    for (const YamlValue& item : given.items()) {
      std::istringstream parts(item.text());
      for (std::string part; std::getline(parts, part, ',');) found.emplace_back(trimmed(part));
    }
    if (found.empty()) given.invalid("names nothing");
    if (!choices.empty())
      for (std::string& name : found) name = given.nameAmong(name, choices, {});
    return found;
  };
  return names;
}

template <typename Kind>
struct WithoutArguments : CallbackConfig {
  using CallbackConfig::CallbackConfig;
  Built build(const Context& /*context*/) const override { return std::make_shared<Kind>(); }
};

/// The loop itself checks the loss.
struct CheckLossConfig : CallbackConfig {
  using CallbackConfig::CallbackConfig;
  Built build(const Context& /*context*/) const override { return nullptr; }
};

struct IdleConfig : CallbackConfig {
  IdleConfig(const Source& source, const Keys& arguments) : CallbackConfig(source) { withoutEffect(arguments); }
  void check() override {
    if (place().entries().empty()) place().notice("has no effect here");
  }
  Built build(const Context& /*context*/) const override { return nullptr; }
};

struct CountParamsConfig : WithoutArguments<CountParams> {
  using WithoutArguments::WithoutArguments;
  OtherKeys refused = unsupported({"search_and_replace"});
};

struct LogSparsityConfig : CallbackConfig {
  using CallbackConfig::CallbackConfig;
  Built build(const Context& context) const override {
    if (context.isSparse) return std::make_shared<LogSparsity>();
    place().notice("has no effect without sparsity");
    return nullptr;
  }
};

struct MetadataConfig : CallbackConfig {
  using CallbackConfig::CallbackConfig;
  Built build(const Context& context) const override {
    return context.params.is_null() ? nullptr : std::make_shared<ModelZooParamsMetadata>(context.params);
  }
};

struct KeepNConfig : CallbackConfig {
  using CallbackConfig::CallbackConfig;
  std::optional<int64_t> count = field("n", types::integer(), kUnset, "How many to keep; by default all");
  Built build(const Context& /*context*/) const override {
    return count ? std::make_shared<KeepNCheckpoints>(*count) : nullptr;
  }
};

struct LoadStatesConfig : CallbackConfig {
  using CallbackConfig::CallbackConfig;
  Keys entries = field("load_checkpoint_states", namesType(), Keys{"all"}, "Top-level entries, such as `model`");
  Built build(const Context& /*context*/) const override {
    return entries == Keys{"all"} ? nullptr : std::make_shared<LoadCheckpointStates>(entries);
  }
};

struct SaveStateConfig : CallbackConfig {
  using CallbackConfig::CallbackConfig;
  int64_t interval = field("k", types::integer(), kRequired, "At every so many saves, and the last");
  Keys entries = field("checkpoint_states",
                       namesType({"model", "optimizer", "schedulers", "grad_scaler", "sparsity", "dataloader",
                                  "global_step", "random_state", "skipped_samples"}),
                       Keys{"model"}, "Its top-level entries");
  std::string name = field("checkpoint_name", types::text(), SaveCheckpointState::kDefaultName, "Its name");
  Built build(const Context& /*context*/) const override {
    return std::make_shared<SaveCheckpointState>(interval, entries, name);
  }
};

struct LogGroupsConfig : CallbackConfig {
  using CallbackConfig::CallbackConfig;
  Keys keys = field("keys", namesType(), Keys{"lr"}, "The optimizer's settings to log");
  Built build(const Context& /*context*/) const override { return std::make_shared<LogOptimizerParamGroup>(keys); }
};

struct SkipSamplesConfig : CallbackConfig {
  using CallbackConfig::CallbackConfig;
  int64_t count = field("n", types::integer(0, int64_t{1} << 48), kRequired, "How many");
  Built build(const Context& /*context*/) const override { return std::make_shared<SkipSamples>(count); }
};

struct TensorBoardConfig : CallbackConfig {
  using CallbackConfig::CallbackConfig;
  std::optional<std::string> folder =
      field("summary_dir", types::folder(), kUnset, "By default `events` in `model_dir`");
  OtherKeys refused = unsupported({"legacy_event_dirs"});
  Built build(const Context& /*context*/) const override { return std::make_shared<TensorBoardLogger>(folder); }
};

Registry<CallbackConfig> builtInCallbacks() {
  Registry<CallbackConfig> all(
      "callback", {"BigCodeEvalHarness", "DumpActivations", "EleutherEvalHarness", "EmailNotification", "Lora",
                   "SelectiveGrad", "SlackNotification", "WeightCompression"});
  all.add<CheckLossConfig>({"CheckLoss"}, "Stops at a loss that is not finite");
  all.add<WithoutArguments<ComputeNorm>>({"ComputeNorm"}, "Logs the norms of weights and gradients");
  all.add<CountParamsConfig>({"CountParams"}, "Prints each module's count of parameters");
  all.add<IdleConfig>({"DebugArgsPath"}, "For Cerebras's clusters", Keys{"debug_args_path"});
  all.add<WithoutArguments<DumpAvailableTensorNames>>({"DumpAvailableTensorNames"}, "Writes the names of all state");
  all.add<WithoutArguments<DurationProfiler>>({"DurationProfiler"}, "Estimates the host time that remains");
  all.add<WithoutArguments<FlopUtilization>>({"FlopUtilization"}, "Logs the simulated share of the wafer's peak");
  all.add<FlagsConfig>({"GlobalFlags"}, "Flags for every step", true, true);
  all.add<IdleConfig>({"HFCacheDir"}, "For Hugging Face's downloads", Keys{"cache_dir"});
  all.add<KeepNConfig>({"KeepNCheckpoints"}, "Deletes this run's older checkpoints");
  all.add<LoadStatesConfig>({"LoadCheckpointStates"}, "Loads only a part of a checkpoint");
  all.add<WithoutArguments<LogInputSummaries>>({"LogInputSummaries"}, "Logs the range and mean of each input");
  all.add<LogGroupsConfig>({"LogOptimizerParamGroup"}, "Logs settings of each parameter group");
  all.add<LogSparsityConfig>({"LogSparsity"}, "Logs each mask's scheduled and actual level");
  all.add<WithoutArguments<ModelEvalMetrics>>({"ModelEvalMetrics"}, "Reports the model's metrics");
  all.add<MetadataConfig>({"ModelZooParamsMetadata"}, "Stores the config in each checkpoint");
  all.add<WithoutArguments<NaNChecker>>({"NaNChecker"}, "Names the first tensor that has a NaN");
  all.add<WithoutArguments<RateProfiler>>({"RateProfiler"}, "Logs samples per second");
  all.add<WithoutArguments<SamplesStreamedInfo>>({"SamplesStreamedInfo"}, "Prints how many samples were read");
  all.add<SaveStateConfig>({"SaveCheckpointState"}, "Saves a second, smaller checkpoint");
  all.add<WithoutArguments<SavePerformanceData>>({"SavePerformanceData"}, "Writes each loop's rates to a file");
  all.add<FlagsConfig>({"ScopedTrainFlags"}, "Flags for training", true, false);
  all.add<FlagsConfig>({"ScopedValidateFlags"}, "Flags for validation", false, true);
  all.add<SkipSamplesConfig>({"SkipSamples"}, "Moves the training data on");
  return all;
}

Registry<CallbackConfig> builtInLoggers() {
  Registry<CallbackConfig> all("logger", {"WandbLogger"});
  all.add<WithoutArguments<ProgressLogger>>({"ProgressLogger"}, "Prints a line for each log step");
  all.add<IdleConfig>({"TelemetryLogger"}, "For Cerebras's clusters", Keys());
  all.add<TensorBoardConfig>({"TensorBoardLogger"}, "Writes TensorBoard's events");
  return all;
}

Callbacks buildWithDefaults(const Registry<CallbackConfig>& registry, CallbackChoices choices, const Keys& defaults,
                            const Context& context) {
  for (const std::string& name : defaults)
    if (std::ranges::count(choices, name, &CallbackChoices::value_type::name) == 0)
      choices.push_back({name, registry.find(name)->read(YamlValue::fromSettings({}, name))});
  return buildChosen(choices, context);
}

}  // namespace

Callbacks buildChosen(const CallbackChoices& choices, const CallbackContext& context) {
  Callbacks callbacks;
  Mistakes mistakes;
  for (const auto& choice : choices)
    mistakes.attempt([&] {
      if (Built callback = choice.config ? choice->build(context) : nullptr) callbacks.push_back(std::move(callback));
    });
  mistakes.raise();
  return callbacks;
}

Registry<CallbackConfig>& callbackRegistry() {
  static Registry<CallbackConfig> registry = builtInCallbacks();
  return registry;
}

Registry<CallbackConfig>& loggerRegistry() {
  static Registry<CallbackConfig> registry = builtInLoggers();
  return registry;
}

Type<Registry<CallbackConfig>::Choice> callbackType() {
  auto type = callbackRegistry().named(/*nullTurnsOff=*/true);
  type.read = [read = type.read](const YamlValue& given) {
    if (const auto [name, arguments] = given.onlyEntry(); loggerRegistry().find(name) != nullptr)
      arguments.invalid("is a logger; list it under `loggers`");
    return read(given);
  };
  return type;
}

Callbacks buildCallbacks(const CallbackChoices& choices, const CallbackContext& context) {
  return buildWithDefaults(callbackRegistry(), choices,
                           {"LogOptimizerParamGroup", "ComputeNorm", "ModelEvalMetrics", "RateProfiler",
                            "DurationProfiler", "ModelZooParamsMetadata", "FlopUtilization", "SavePerformanceData",
                            "DumpAvailableTensorNames", "SamplesStreamedInfo"},
                           context);
}

Loggers buildLoggers(const CallbackChoices& choices) {
  Loggers loggers;
  for (const Built& logger : buildWithDefaults(loggerRegistry(), choices, {"ProgressLogger", "TensorBoardLogger"}, {}))
    loggers.push_back(std::dynamic_pointer_cast<Logger>(logger));
  return loggers;
}

bool isTurnedOff(const CallbackChoices& choices, const std::string& name) {
  return std::ranges::any_of(choices, [&](const auto& choice) { return choice.name == name && !choice.config; });
}

}  // namespace waferloom
