#include "zoo/legacy_layout.h"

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
           {"block", "compile_dir", "compile_only", "dump_ir", "engine", "execution_strategy", "grid", "stages",
            "threads", "verify_pe", "validate_only", "wafer"});
    addAll(to, "checkpoint",
           {"autoload_last_checkpoint", "disable_strict_checkpoint_loading", "save_initial_checkpoint"});
    addAll(to, "loggers.TensorBoardLogger", {"legacy_event_dirs", "summary_dir"});
    addAll(to, "loop", {"eval_frequency", "eval_steps", "max_steps", "num_epochs", "num_steps", "steps_per_epoch"});
    addAll(to, "",
           {"act_memory_gi",
            "cbcore_image",
            "chf_memory_gi",
            "cmd_memory_gi",
            "compile_crd_memory_gi",
            "credentials_path",
            "cs_ip",
            "debug_args",
            "debug_args_path",
            "disable_version_check",
            "dist_addr",
            "dist_backend",
            "drop_data",
            "enable_act_frequency",
            "enable_distributed",
            "execute_crd_memory_gi",
            "fabric_type_blacklist",
            "implicit_cast_cb16_to_fp32",
            "ini",
            "init_method",
            "job_labels",
            "job_priority",
            "job_time_sec",
            "lazy_initialization",
            "log_initialization",
            "main_process_id",
            "mgmt_address",
            "mgmt_namespace",
            "mount_dirs",
            "multireplica",
            "num_act_servers",
            "num_wgt_servers",
            "num_workers_per_csx",
            "python_paths",
            "retrace_every_iteration",
            "save_losses",
            "show_debug_metrics",
            "sync_batchnorm",
            "transfer_processes",
            "use_cs_grad_accum",
            "wgt_memory_gi",
            "wrk_memory_gi",
            "wsc_log_level"});
    return to;
  }();
  return kDestinations;
}

Destinations optimizerDestinations() {
  Destinations to = {{"disable_lr_steps_reset", ""},
                     {"grad_accum_steps", "loop.grad_accum_steps"},
                     {"log_summaries", "callbacks.ComputeNorm"}};
  addAll(to, "precision",
         {"initial_loss_scale", "loss_scaling_factor", "max_gradient_norm", "max_gradient_value", "max_loss_scale",
          "min_loss_scale", "steps_per_increase"});
  return to;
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
  std::optional<YamlValue> found = root;
  for (const std::string& key : keysUnderInit(list)) found = found ? found->find(key) : std::nullopt;
  std::vector<YamlValue> items = found ? found->items() : std::vector<YamlValue>();
  auto item = std::ranges::find_if(items, [&](const YamlValue& other) {
    return other.isMap() && other.entries().size() == 1 && lowerCase(other.onlyEntry().first) == lowerCase(name);
  });
  const YamlValue arguments = change(item == items.end() ? root.mappingOf({}) : item->onlyEntry().second);
  if (item == items.end()) item = items.insert(item, arguments);
  *item = arguments.mappingOf({{name, arguments}});
  return root.with(keysUnderInit(list), root.listOf(items));
}

YamlValue withSetting(const YamlValue& root, const std::string& destination, const YamlValue& value) {
  if (destination.empty()) {
    value.notice("has no effect here");
    return root;
  }
  const std::vector<std::string> keys = keysUnderInit(destination);
  const std::span below = std::span(keys).subspan(2);
  if (below[0] != "callbacks" && below[0] != "loggers") return root.with(keys, value);
  return withItem(root, below[0], below[1], [&](const YamlValue& arguments) {
    if (below.size() > 2) return arguments.with(below.subspan(2), value);
    return value.boolean() ? value.mappingOf({}) : value.replacedBy({});
  });
}

using Entries = YamlValue::Entries;

Entries without(Entries entries, std::initializer_list<std::string> keys) {
  std::erase_if(entries, [&](const auto& entry) { return std::ranges::count(keys, entry.first) > 0; });
  return entries;
}

/// Gives keys of the 1.x releases the names that they have now.
Entries renamed(const Entries& entries, const std::map<std::string, std::string>& names, Mistakes& mistakes) {
  Entries all;
  for (const auto& entry : entries) {
    const std::string& name = names.contains(entry.first) ? names.at(entry.first) : entry.first;
    const auto has = [&](const Entries& some) {
      return std::ranges::count(some, name, &Entries::value_type::first) > 0;
    };
    if (name != entry.first && (has(entries) || has(all))) {
      mistakes.attempt([&] { entry.second.invalid(fmt::format("means the same as '{}'; keep one", name)); });
    } else {
      all.emplace_back(name, entry.second);
    }
  }
  return all;
}

bool isChained(const YamlValue& scheduler) {
  const std::optional<YamlValue> joint = scheduler.find("main_scheduler");
  return joint && joint->oneOf({"sequential", "sequentiallr", "chained", "chainedscheduler"}).starts_with("chained");
}

/// A number, `{scheduler: NAME, ...}`, or a list of those.
YamlValue toScheduler(const YamlValue& rate, Mistakes& mistakes) {
  const auto named = [&](const std::string& name, const Entries& arguments) {
    return rate.mappingOf({{name, rate.mappingOf(arguments)}});
  };
  if (rate.isMap()) {
    mistakes.attempt([&] { isChained(rate); });
    std::string name = YamlMap(rate).require("scheduler").text();
    if (!lowerCase(name).ends_with("lr") && !lowerCase(name).ends_with("restarts")) name += "LR";
    Entries arguments = without(rate.entries(), {"scheduler", "main_scheduler"});
    // Some files have both, and then `steps` is the length of the part.
    if (rate.find("steps") && rate.find("decay_steps") &&
        rate.find("steps")->toSettings() == rate.find("decay_steps")->toSettings())
      arguments = without(arguments, {"steps"});
    return named(name, renamed(arguments, {{"steps", "total_iters"}, {"decay_steps", "total_iters"}}, mistakes));
  }
  if (!rate.isList()) return named("ConstantLR", {{"learning_rate", rate}});
  std::vector<YamlValue> parts;
  for (const YamlValue& item : rate.items()) parts.push_back(toScheduler(item, mistakes));
  const bool isChain = std::ranges::any_of(rate.items(), isChained);
  return parts.size() == 1 ? parts.front()
                           : named(isChain ? "ChainedScheduler" : "SequentialLR", {{"schedulers", rate.listOf(parts)}});
}

class Conversion {
 public:
  Conversion(const YamlValue& file, bool isMnist, Mistakes& mistakes)
      : isMnist_(isMnist),
        mistakes_(mistakes),
        root_(file.mappingOf({}).with(keysUnderInit("precision.enabled"), file.replacedBy(false))) {}

  const YamlValue& root() const { return root_; }

  void model(const YamlValue& section) {
    Entries rest = distribute(section,
                              {{"allow_multireplica", ""},
                               {"compression", "callbacks.WeightCompression.compressions"},
                               {"fp16_type", "precision.fp16_type"},
                               {"lora_params", "callbacks.Lora.lora_params"},
                               {"mixed_precision", "precision.enabled"},
                               {"selective_grad", "callbacks.SelectiveGrad.selective_grads"}},
                              {"use_bfloat16", "use_position_embedding"});
    mistakes_.attempt([&] {
      const std::optional<YamlValue> flag = section.find("use_bfloat16");
      if (flag && section.find("fp16_type")) flag->invalid("means the same as 'fp16_type'; keep one");
      if (flag) set("precision.fp16_type", flag->replacedBy(flag->boolean() ? "bfloat16" : "float16"));
    });
    mistakes_.attempt([&] {
      if (const std::optional<YamlValue> flag = section.find("use_position_embedding"); flag && !flag->boolean()) {
        if (const std::optional<YamlValue> type = section.find("position_embedding_type"))
          type->notice("has no effect without use_position_embedding");
        rest = without(rest, {"position_embedding_type"});
        rest.emplace_back("position_embedding_type", flag->replacedBy({}));
      }
    });
    set("model", section.mappingOf(rest));
  }

  void optimizer(const YamlValue& section) {
    Entries arguments = distribute(section, optimizerDestinations(), {"optimizer_type", "beta1", "beta2"});
    if (const std::optional<YamlValue> logs = section.find("log_summaries");
        logs && section.find("loss_scaling_factor"))
      set("precision.log_loss_scale", logs->replacedBy(logs->toSettings()));
    // TensorFlow's fc_mnist had no other.
    const std::string name =
        isMnist_ && !section.find("optimizer_type") ? "Adam" : YamlMap(section).require("optimizer_type").text();
    // A number stays the optimizer's own rate, which Rprop and ASGD start from.
    if (const std::optional<YamlValue> rate = section.find("learning_rate");
        rate && (rate->isMap() || rate->isList())) {
      arguments = without(arguments, {"learning_rate"});
      mistakes_.attempt([&] { set("schedulers", toScheduler(*rate, mistakes_)); });
    }
    mistakes_.attempt([&] {
      arguments =
          renamed(withBetas(arguments, section, name),
                  {{"epsilon", "eps"}, {"use_bias_correction", "correct_bias"}, {"weight_decay_rate", "weight_decay"}},
                  mistakes_);
    });
    set("optimizer", section.mappingOf({{name, section.mappingOf(arguments)}}));
  }

  void input(const YamlValue& section, bool isForTraining) {
    // Null is a setting here: it keeps the batch whole.
    const Entries entries = section.entries();
    if (const auto size = std::ranges::find(entries, "micro_batch_size", &Entries::value_type::first);
        size != entries.end())
      root_ = withItem(root_, "callbacks", isForTraining ? "ScopedTrainFlags" : "ScopedValidateFlags",
                       [&](const YamlValue& /*arguments*/) {
                         return section.mappingOf({{"csx.performance.micro_batch_size", size->second}});
                       });
    Entries keys = distribute(section, {{"num_parallel_calls", ""}}, {"micro_batch_size"});
    if (isMnist_ && !section.find("data_processor")) {
      keys.emplace_back("data_processor", section.replacedBy("MNISTDataProcessor"));
      if (!section.find("split")) keys.emplace_back("split", section.replacedBy(isForTraining ? "train" : "val"));
    }
    const auto put = [&](const std::string& command, const std::string& key) {
      root_ = root_.with(std::array<std::string, 3>{"trainer", command, key}, section.mappingOf(keys));
    };
    if (isForTraining) {
      put("fit", "train_dataloader");
      return;
    }
    if (root_.find("trainer").value().find("fit")) put("fit", "val_dataloader");
    put("validate", "val_dataloader");
    put("validate_all", "val_dataloaders");
  }

  void sparsity(const YamlValue& section) {
    set("sparsity", section.isMap()
                        ? section.mappingOf(distribute(section, {{"add_summaries", "callbacks.LogSparsity"}}))
                        : section);
  }

  void run(const YamlValue& section, Mode mode) {
    for (const auto& entry : renamed(section.entries(),
                                     {{"keep_checkpoint_max", "max_checkpoints"},
                                      {"save_checkpoints_steps", "checkpoint_steps"},
                                      {"save_summary_steps", "log_steps"}},
                                     mistakes_))
      mistakes_.attempt([&] {
        const auto& [key, value] = entry;
        if (key == "mode" && !value.isNull()) value.oneOf(runModes());
        const bool isUnset =
            value.isNull() && key != "eval_frequency" && (runDestinations().contains(key) || key == "checkpoint_path");
        if (key != "mode" && !isUnset) root_ = withRunSetting(root_, key, value, mode);
      });
  }

 private:
  void set(const std::string& destination, const YamlValue& value) { root_ = withSetting(root_, destination, value); }

  /// Moves the entries that have a destination, and returns the others but those that the caller has `handled`.
  Entries distribute(const YamlValue& section, const Destinations& destinations, Keys handled = {}) {
    std::ranges::copy(std::views::keys(destinations), std::back_inserter(handled));
    Entries rest;
    for (const auto& entry : section.entries())
      mistakes_.attempt([&] {
        const auto& [key, value] = entry;
        if (destinations.contains(key) && !value.isNull()) set(destinations.at(key), value);
        if (std::ranges::count(handled, key) > 0) return;
        // The section that gets the rest could not suggest these.
        if (const std::optional<std::string> meant = nearestName(key, handled); meant && isSlipFor(key, *meant))
          value.unknownKey(key, handled);
        rest.push_back(entry);
      });
    return rest;
  }

  static bool isSlipFor(const std::string& key, const std::string& meant) {
    return key != "betas" && editDistance(key, meant) <= 2;
  }

  static Entries withBetas(Entries arguments, const YamlValue& section, const std::string& name) {
    const std::optional<YamlValue> first = section.find("beta1");
    const std::optional<YamlValue> second = section.find("beta2");
    if (!first && !second) return arguments;
    if (lowerCase(name) == "adafactor" && !second) {
      arguments.emplace_back("beta1", *first);
      return arguments;
    }
    const YamlValue& either = first ? *first : *second;
    if (section.find("betas")) either.invalid("means the same as a half of 'betas'; keep one");
    const double usualSecond = lowerCase(name) == "lion" ? 0.99 : 0.999;
    arguments.emplace_back("betas", either.listOf({first.value_or(either.replacedBy(0.9)),
                                                   second.value_or(either.replacedBy(usualSecond))}));
    return arguments;
  }

  bool isMnist_;
  Mistakes& mistakes_;
  YamlValue root_;
};

const Keys& legacySections() {
  static const Keys kSections = {"train_input", "eval_input", "model", "optimizer",
                                 "runconfig",   "sparsity",   "wandb", "description"};
  return kSections;
}

}  // namespace

const Keys& runModes() {
  static const Keys kModes = {"train", "eval", "train_and_eval", "eval_all", "compile_only", "validate_only"};
  return kModes;
}

bool isLegacyLayout(const YamlValue& file) {
  return !file.find("trainer") &&
         std::ranges::any_of(legacySections(), [&](const std::string& key) { return file.find(key).has_value(); });
}

std::optional<YamlValue> findLegacyMode(const YamlValue& file) {
  const std::optional<YamlValue> section = file.find("runconfig");
  return section ? section->find("mode") : std::nullopt;
}

YamlValue withRunSetting(const YamlValue& root, const std::string& key, const YamlValue& value, Mode mode) {
  if (key == "checkpoint_path")
    return root.with(std::array<std::string, 3>{"trainer", sectionName(mode),
                                                mode == Mode::ValidateAll ? "ckpt_paths" : "ckpt_path"},
                     value);
  if (runDestinations().contains(key)) return withSetting(root, runDestinations().at(key), value);
  value.unknownKey(key, legacyRunKeys());
}

Keys legacyRunKeys() {
  Keys keys = {"checkpoint_path", "mode"};
  std::ranges::copy(std::views::keys(runDestinations()), std::back_inserter(keys));
  return keys;
}

Keys legacyOptimizerKeys() {
  Keys keys = {"optimizer_type",      "learning_rate",    "beta1", "beta2", "epsilon",
               "use_bias_correction", "weight_decay_rate"};
  std::ranges::copy(std::views::keys(optimizerDestinations()), std::back_inserter(keys));
  return keys;
}

YamlValue toTrainerLayout(const YamlValue& file, const YamlValue::Entries& flags, Mode mode, Mistakes& mistakes) {
  for (const auto& entry : file.entries())
    if (std::ranges::count(legacySections(), entry.first) == 0)
      mistakes.attempt([&] { entry.second.unknownKey(entry.first, legacySections()); });
  const YamlValue model = YamlMap(file).require("model");
  std::optional<YamlValue> name = model.find("name");
  for (const auto& [key, value] : flags)
    if (key == "model") name = value;

  Conversion conversion(file, name && lowerCase(name->text()) == "fc_mnist", mistakes);
  const auto convert = [&](const std::string& key, const std::function<void(const YamlValue&)>& body) {
    if (const std::optional<YamlValue> section = file.find(key)) mistakes.attempt([&] { body(*section); });
  };
  conversion.model(model);
  convert("optimizer", [&](const YamlValue& section) { conversion.optimizer(section); });
  convert("train_input", [&](const YamlValue& section) { conversion.input(section, /*isForTraining=*/true); });
  convert("eval_input", [&](const YamlValue& section) { conversion.input(section, /*isForTraining=*/false); });
  convert("sparsity", [&](const YamlValue& section) { conversion.sparsity(section); });
  convert("runconfig", [&](const YamlValue& section) { conversion.run(section, mode); });
  convert("description", [](const YamlValue& text) { text.notice("has no effect here"); });
  convert("wandb", [](const YamlValue& section) {
    section.unsupported("waferloom does not support WandbLogger; remove this to run without");
  });
  mistakes.attempt([&] { YamlMap(file).require(trains(mode) ? "train_input" : "eval_input"); });
  return conversion.root();
}

}  // namespace waferloom::zoo
