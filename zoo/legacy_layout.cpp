#include "zoo/legacy_layout.h"

#include <spdlog/spdlog.h>

#include <ranges>
#include <sstream>

#include "support/text.h"

namespace waferloom::zoo {
namespace {

/// By a key of the older layout, where it goes under `trainer.init`. "callbacks.NAME.KEY" is an argument of the list's
/// item NAME, and "callbacks.NAME" a switch for it. Nowhere means that it has no effect.
using Destinations = std::map<std::string, std::string>;

void addAll(Destinations& destinations, const std::string& section, std::initializer_list<const char*> keys) {
  for (const char* key : keys) destinations[key] = section.empty() ? "" : section + "." + key;
}

const Destinations& runDestinations() {
  static const Destinations kDestinations = [] {
    Destinations to = {{"check_loss_values", "callbacks.CheckLoss"},
                       {"checkpoint_steps", "checkpoint.steps"},
                       {"dump_activations", "callbacks.DumpActivations"},
                       {"load_checkpoint_states", "callbacks.LoadCheckpointStates.load_checkpoint_states"},
                       {"log_input_summaries", "callbacks.LogInputSummaries"},
                       {"log_steps", "logging.log_steps"},
                       {"logging", "logging.log_level"},
                       {"max_checkpoints", "callbacks.KeepNCheckpoints.n"},
                       {"model", "model.name"},
                       {"model_dir", "model_dir"},
                       {"num_csx", "backend.cluster_config.num_csx"},
                       {"precision_opt_level", "precision.precision_opt_level"},
                       {"seed", "seed"},
                       {"target_device", "backend.backend_type"}};
    addAll(to, "backend",
           {"block", "compile_dir", "compile_only", "dump_ir", "engine", "execution_strategy", "grid", "threads",
            "validate_only", "wafer"});
    addAll(to, "checkpoint",
           {"autoload_last_checkpoint", "disable_strict_checkpoint_loading", "save_initial_checkpoint"});
    addAll(to, "loggers.TensorBoardLogger", {"legacy_event_dirs", "summary_dir"});
    addAll(to, "loop", {"eval_frequency", "eval_steps", "max_steps", "num_epochs", "num_steps", "steps_per_epoch"});
    addAll(to, "",
           {"cbcore_image", "credentials_path", "debug_args", "debug_args_path", "disable_version_check",
            "enable_act_frequency", "ini", "job_labels", "job_priority", "job_time_sec", "mgmt_address",
            "mgmt_namespace", "mount_dirs", "multireplica", "num_act_servers", "num_wgt_servers", "num_workers_per_csx",
            "python_paths", "wsc_log_level"});
    return to;
  }();
  return kDestinations;
}

std::vector<std::string> keysUnderInit(const std::string& dotted) {
  std::vector<std::string> keys = {"trainer", "init"};
  std::istringstream parts(dotted);
  for (std::string key; std::getline(parts, key, '.');) keys.push_back(key);
  return keys;
}

/// `root` with the arguments of one item of `callbacks` or `loggers` changed. The item is added if need be.
YamlValue withItem(const YamlValue& root, const std::string& list, const std::string& name,
                   const std::function<YamlValue(const YamlValue& arguments)>& change) {
  std::vector<YamlValue> items = YamlMap(root).section("trainer").section("init").list(list);
  auto item = std::ranges::find(items, lowerCase(name),
                                [](const YamlValue& other) { return lowerCase(other.onlyEntry().first); });
  const YamlValue arguments = change(item == items.end() ? root.mappingOf({}) : item->onlyEntry().second);
  if (item == items.end()) item = items.insert(item, arguments);
  *item = arguments.mappingOf({{name, arguments}});
  return root.with(keysUnderInit(list), root.listOf(items));
}

YamlValue withSetting(const YamlValue& root, const std::string& destination, const YamlValue& value) {
  if (destination.empty()) {
    spdlog::info("{}: has no effect here; it is for Cerebras's clusters", value.place());
    return root;
  }
  const std::vector<std::string> keys = keysUnderInit(destination);
  const std::span below = std::span(keys).subspan(2);
  if (below[0] != "callbacks" && below[0] != "loggers") return root.with(keys, value);
  return withItem(root, below[0], below[1], [&](const YamlValue& arguments) {
    if (below.size() > 2) return arguments.with(below.subspan(2), value);
    return value.boolean() ? value.mappingOf({}) : YamlValue::fromSettings({}, value.place());
  });
}

YamlValue::Entries without(YamlValue::Entries entries, std::initializer_list<std::string> keys) {
  std::erase_if(entries, [&](const auto& entry) { return std::ranges::count(keys, entry.first) > 0; });
  return entries;
}

/// Moves the entries of `section` that have a destination into `root`, and returns the others.
YamlValue::Entries distribute(YamlValue& root, const YamlValue& section, const Destinations& destinations) {
  YamlValue::Entries rest;
  for (const auto& [key, value] : section.entries()) {
    if (!destinations.contains(key)) {
      rest.emplace_back(key, value);
    } else if (!value.isNull()) {
      root = withSetting(root, destinations.at(key), value);
    }
  }
  return rest;
}

/// A number, `{scheduler: NAME, ...}`, or a list of those.
YamlValue toScheduler(const YamlValue& rate) {
  const auto named = [&](const std::string& name, const YamlValue::Entries& arguments) {
    return rate.mappingOf({{name, rate.mappingOf(arguments)}});
  };
  if (rate.isMap()) {
    std::string name = YamlMap(rate).require("scheduler").text();
    if (!lowerCase(name).ends_with("lr") && !lowerCase(name).ends_with("restarts")) name += "LR";
    return named(name, without(rate.entries(), {"scheduler", "main_scheduler"}));
  }
  if (!rate.isList()) return named("ConstantLR", {{"learning_rate", rate}});
  std::vector<YamlValue> parts;
  bool isChain = false;
  for (const YamlValue& item : rate.items()) {
    const std::optional<YamlValue> joint = YamlMap(item).find("main_scheduler");
    isChain |=
        joint && joint->oneOf({"sequential", "sequentiallr", "chained", "chainedscheduler"}).starts_with("chained");
    parts.push_back(toScheduler(item));
  }
  return parts.size() == 1 ? parts.front()
                           : named(isChain ? "ChainedScheduler" : "SequentialLR", {{"schedulers", rate.listOf(parts)}});
}

void convertModel(YamlValue& root, const YamlValue& model) {
  const YamlValue::Entries rest =
      distribute(root, model, {{"mixed_precision", "precision.enabled"}, {"fp16_type", "precision.fp16_type"}});
  YamlMap(model).refuse({"compression", "lora_params", "selective_grad"});
  root = root.with(keysUnderInit("model"), model.mappingOf(rest));
}

void convertOptimizer(YamlValue& root, const YamlValue& section) {
  Destinations to = {{"grad_accum_steps", "loop.grad_accum_steps"}, {"log_summaries", "callbacks.ComputeNorm"}};
  addAll(to, "precision",
         {"initial_loss_scale", "loss_scaling_factor", "max_gradient_norm", "max_gradient_value", "max_loss_scale",
          "min_loss_scale", "steps_per_increase"});
  YamlValue::Entries arguments = without(distribute(root, section, to), {"optimizer_type"});
  YamlMap optimizer(section);
  if (const std::optional<YamlValue> logs = optimizer.find("log_summaries");
      logs && optimizer.find("loss_scaling_factor"))
    root = withSetting(root, "precision.log_loss_scale",
                       YamlValue::fromSettings(logs->boolean(), logs->place() + ", as log_loss_scale"));
  // A number stays the optimizer's own rate, which Rprop and ASGD start from.
  if (const std::optional<YamlValue> rate = optimizer.find("learning_rate");
      rate && (rate->isMap() || rate->isList())) {
    arguments = without(arguments, {"learning_rate"});
    root = root.with(keysUnderInit("schedulers"), toScheduler(*rate));
  }
  root = root.with(keysUnderInit("optimizer"),
                   section.mappingOf({{optimizer.require("optimizer_type").text(), section.mappingOf(arguments)}}));
}

void convertInput(YamlValue& root, const YamlValue& input, const std::string& flags,
                  const std::vector<std::array<std::string, 3>>& places) {
  if (const std::optional<YamlValue> size = YamlMap(input).find("micro_batch_size"))
    root = withItem(root, "callbacks", flags, [&](const YamlValue& /*arguments*/) {
      return input.mappingOf({{"csx.performance.micro_batch_size", *size}});
    });
  for (const auto& keys : places)
    root = root.with(keys, input.mappingOf(without(input.entries(), {"micro_batch_size"})));
}

}  // namespace

std::optional<YamlValue> findLegacyMode(const YamlValue& root) {
  return YamlMap(root).section("runconfig").find("mode");
}

YamlValue withRunSetting(const YamlValue& root, const std::string& key, const YamlValue& value, Mode mode) {
  if (key == "checkpoint_path") return root.with(checkpointPathKeys(mode), value);
  if (runDestinations().contains(key)) return withSetting(root, runDestinations().at(key), value);
  const auto keys = std::views::keys(runDestinations());
  const std::optional<std::string> nearest = nearestName(key, {keys.begin(), keys.end()});
  value.invalid(nearest ? fmt::format("unknown key; did you mean '{}'?", *nearest) : "unknown key");
}

YamlValue toTrainerLayout(const YamlValue& root, Mode mode) {
  YamlMap file(root);
  if (file.find("trainer") || (!file.find("runconfig") && !file.find("model"))) {
    const YamlValue trainer = file.require("trainer");
    if (trainer.isList()) trainer.unsupported("a list of phases is not supported; run one at a time");
    return root;
  }
  const YamlValue model = file.require("model");
  YamlValue converted =
      root.mappingOf({}).with(keysUnderInit("precision.enabled"), YamlValue::fromFlag("mixed_precision", "false"));
  convertModel(converted, model);
  if (const std::optional<YamlValue> optimizer = file.find("optimizer")) convertOptimizer(converted, *optimizer);
  if (trains(mode))
    convertInput(converted, file.require("train_input"), "ScopedTrainFlags", {{"trainer", "fit", "train_dataloader"}});
  if (const std::optional<YamlValue> input = trains(mode) ? file.find("eval_input") : file.require("eval_input"))
    convertInput(converted, *input, "ScopedValidateFlags",
                 {{"trainer", "fit", "val_dataloader"},
                  {"trainer", "validate", "val_dataloader"},
                  {"trainer", "validate_all", "val_dataloaders"}});
  for (const auto& [key, value] : without(file.section("runconfig").value().entries(), {"mode"}))
    if (!value.isNull() || key == "eval_frequency") converted = withRunSetting(converted, key, value, mode);
  file.find("train_input");
  file.refuse({"sparsity", "wandb"});
  file.finish();
  return converted;
}

}  // namespace waferloom::zoo
