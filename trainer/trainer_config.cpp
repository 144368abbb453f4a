#include "trainer/config.h"

#include <spdlog/spdlog.h>

#include "support/text.h"

namespace waferloom {
namespace {

std::optional<int64_t> findCount(YamlMap& section, const std::string& key) {
  const std::optional<YamlValue> value = section.find(key);
  return value ? std::optional(value->integer()) : std::nullopt;
}

std::optional<double> findLimit(YamlMap& section, const std::string& key) {
  const std::optional<YamlValue> value = section.find(key);
  return value ? std::optional(value->number(Bounds::positive())) : std::nullopt;
}

void finishSection(const YamlMap& section, const std::optional<std::string>& mistake) {
  section.finish();
  if (mistake) section.value().invalid(*mistake);
}

std::optional<GridSize> findGridSize(YamlMap& section, const std::string& key) {
  const std::optional<YamlValue> value = section.find(key);
  if (!value) return std::nullopt;
  const std::optional<GridSize> size = parseGridSize(value->text());
  if (!size || std::ranges::max(*size) > YamlValue::kLargestCount)
    value->invalid(fmt::format("expected a width and a height such as 7x5, found '{}'", value->text()));
  return size;
}

DeviceKind readDevice(YamlMap& init, YamlMap& backend) {
  std::optional<YamlValue> device = init.find("device");
  if (std::optional<YamlValue> type = backend.find("backend_type")) device = std::move(type);
  const std::string name = device ? device->nameAmong(device->text(), {"CSX", "CPU"}, {"GPU"}) : "CSX";
  return name == "CSX" ? DeviceKind::Csx : DeviceKind::Cpu;
}

Goal readGoal(YamlMap& backend, DeviceKind device) {
  const bool validates = backend.boolean("validate_only", false);
  const bool compiles = backend.boolean("compile_only", false);
  if (!validates && !compiles) return Goal::Run;
  const YamlValue place = backend.require(compiles ? "compile_only" : "validate_only");
  if (validates && compiles) place.invalid("cannot be combined with validate_only, which it includes");
  if (device != DeviceKind::Csx) place.invalid("applies only to CSX; add --target_device CSX");
  return compiles ? Goal::Compile : Goal::Validate;
}

void readCluster(YamlMap cluster) {
  if (cluster.integer("num_csx", 1) > 1) cluster.refuseUnless("num_csx", "1");
  cluster.acceptWithoutEffect({"mgmt_address", "mgmt_namespace", "credentials_path", "mount_dirs", "python_paths",
                               "cbcore_image", "job_labels", "job_priority", "job_time_sec", "disable_version_check",
                               "num_workers_per_csx", "max_wgt_servers", "max_act_per_csx"});
  cluster.finish();
}

BackendOptions readBackendOptions(YamlMap& init) {
  YamlMap backend = init.section("backend");
  BackendOptions options;
  options.device = readDevice(init, backend);
  options.goal = readGoal(backend, options.device);
  options.modelDir = findFolder(init, "model_dir").value_or(options.modelDir);
  options.compileDir = findFolder(backend, "compile_dir");
  if (const std::optional<YamlValue> threads = backend.find("threads"))
    options.engine.threads = threads->integer(1, EngineOptions::kMostThreads);

  const std::optional<YamlValue> wafer = backend.find("wafer");
  options.compile = {.wafer = wafer ? loadWafer(wafer->text()) : loadWafer(), .grid = findGridSize(backend, "grid")};
  options.engine.block = findGridSize(backend, "block");
  options.dumpIr = backend.boolean("dump_ir", false);
  if (const std::optional<YamlValue> engine = backend.find("engine"))
    options.engine.kind = engine->oneOf({"fast", "cycle"}) == "cycle" ? EngineKind::Cycle : EngineKind::Fast;
  if (const std::optional<YamlValue> strategy = backend.find("execution_strategy"))
    strategy->nameAmong(strategy->text(), {"weight_streaming"}, {"pipeline", "auto"});
  if (options.device == DeviceKind::Cpu)
    backend.acceptWithoutEffect({"wafer", "grid", "block", "engine", "execution_strategy", "dump_ir", "compile_dir"},
                                "on the CPU");
  if (options.goal != Goal::Run) backend.acceptWithoutEffect({"block", "threads"}, "when nothing is run");
  if (options.engine.kind == EngineKind::Cycle) backend.acceptWithoutEffect({"block"}, "on the cycle engine");
  readCluster(backend.section("cluster_config"));
  backend.finish();
  return options;
}

TrainingLoop readTrainingLoop(YamlMap section) {
  TrainingLoop loop{.numSteps = findCount(section, "num_steps"),
                    .maxSteps = findCount(section, "max_steps"),
                    .numEpochs = findCount(section, "num_epochs"),
                    .stepsPerEpoch = findCount(section, "steps_per_epoch"),
                    .evalSteps = findCount(section, "eval_steps"),
                    .gradAccumSteps = section.integer("grad_accum_steps", 1)};
  if ((loop.numSteps || loop.maxSteps) && !loop.numEpochs) {
    section.acceptWithoutEffect({"steps_per_epoch"}, "without num_epochs");
    loop.stepsPerEpoch.reset();
  }
  const std::optional<YamlValue> frequency = section.find("eval_frequency");
  if (section.isExplicitlyNull("eval_frequency")) loop.evalFrequency = 0;
  if (frequency && parseInteger(frequency->text())) {
    loop.evalFrequency = frequency->integer(0);
  } else if (frequency) {
    if (frequency->number() > 1)
      frequency->invalid("with a point it is a share of the run, at most 1.0; write a number of steps without one");
    loop.evalFrequency = frequency->number({.lowest = 0, .highest = 1});
  }
  finishSection(section, loop.mistake());
  return loop;
}

Logging readLogging(YamlMap section) {
  Logging logging = {.logSteps = section.integer("log_steps", 1)};
  if (const std::optional<YamlValue> level = section.find("log_level"))
    logging.level = spdlog::level::from_str(lowerCase(level->oneOf({"DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL"})));
  section.acceptWithoutEffect({"wsc_log_level", "enable_act_frequency"});
  section.finish();
  return logging;
}

std::variant<double, DynamicLossScale> readLossScale(YamlMap& section) {
  const std::optional<YamlValue> factor = section.find("loss_scaling_factor");
  if (!factor || lowerCase(factor->text()) != "dynamic") {
    section.acceptWithoutEffect({"initial_loss_scale", "min_loss_scale", "max_loss_scale", "steps_per_increase"},
                                "without `loss_scaling_factor: dynamic`");
    if (factor && !parseNumber(factor->text()))
      factor->invalid(fmt::format("expected a number or dynamic, found '{}'", factor->text()));
    return factor ? factor->number(Bounds::positive()) : 1;
  }
  DynamicLossScale scale = {findLimit(section, "initial_loss_scale"), findLimit(section, "max_loss_scale")};
  scale.lowest = section.number("min_loss_scale", scale.lowest, Bounds::positive());
  scale.stepsPerIncrease = section.integer("steps_per_increase", scale.stepsPerIncrease);
  return scale;
}

Precision readPrecision(YamlMap section, DeviceKind device) {
  const std::vector<std::string> names = {"bfloat16", "float16", "cbfloat16"};
  const std::optional<YamlValue> type = section.find("fp16_type");
  Precision precision = {
      .half = static_cast<HalfType>(type ? std::ranges::find(names, type->oneOf(names)) - names.begin() : 0),
      .optLevel = static_cast<int>(section.integer("precision_opt_level", 1, 0, 2)),
      .lossScale = readLossScale(section),
      .maxGradientNorm = findLimit(section, "max_gradient_norm"),
      .maxGradientValue = findLimit(section, "max_gradient_value")};
  if (const std::optional<YamlValue> logs = section.find("log_loss_scale")) precision.logsLossScale = logs->boolean();
  if (!section.boolean("enabled", !section.value().isNull())) {
    precision.half.reset();
    section.acceptWithoutEffect({"fp16_type", "precision_opt_level"}, "in float32");
  } else if (device == DeviceKind::Cpu) {
    section.acceptWithoutEffect({"precision_opt_level"}, "on the CPU");
  }
  if (precision.logsLossScale.value_or(false) && !precision.scalesLoss())
    section.acceptWithoutEffect({"log_loss_scale"}, "where the loss is not scaled");
  if (const auto* scale = std::get_if<DynamicLossScale>(&precision.lossScale);
      scale != nullptr && scale->initial > precision.highestLossScale())
    section.acceptWithoutEffect({"initial_loss_scale"},
                                fmt::format("above max_loss_scale, which is {}", precision.highestLossScale()));
  finishSection(section, precision.mistake(device == DeviceKind::Csx));
  return precision;
}

Checkpointing readCheckpointing(YamlMap section) {
  Checkpointing options = {.steps = section.integer("steps", 0, 0),
                           .autoloads = section.boolean("autoload_last_checkpoint", true),
                           .isStrict = !section.boolean("disable_strict_checkpoint_loading", false),
                           .savesInitial = section.boolean("save_initial_checkpoint", false),
                           .root = findFolder(section, "checkpoint_root"),
                           .hasStrictVersion = section.boolean("strict_version", true),
                           .restoresSettings = section.boolean("restore_settings", true)};
  if (const std::optional<YamlValue> name = section.find("checkpoint_name")) options.name = name->text();
  finishSection(section, options.mistake());
  return options;
}

void readOptimization(YamlMap& init, bool trains, TrainerOptions& options) {
  const std::optional<YamlValue> config = trains ? init.require("optimizer") : init.find("optimizer");
  const std::optional<Optimizer> optimizer = config ? std::optional(Optimizer::read(*config)) : std::nullopt;
  std::vector<Scheduler> schedulers;
  for (const YamlValue& item : init.list("schedulers")) schedulers.push_back(Scheduler::read(item));
  if (!trains) return;
  options.optimizer = optimizer;
  options.schedulers = schedulers;
  const auto setsEverywhere = [&](Scheduler::Target target) {
    return std::ranges::any_of(schedulers, [&](const Scheduler& scheduler) {
      return scheduler.target() == target && scheduler.tags().empty();
    });
  };
  YamlMap arguments(config->onlyEntry().second);
  // ASGD takes its first step at its own rate, and Adam's weight_decay is an L2 term, which no scheduler sets.
  if (setsEverywhere(Scheduler::Target::Rate) && optimizer->rule().name != "ASGD")
    arguments.acceptWithoutEffect({"lr", "learning_rate"}, "beside a scheduler");
  if (setsEverywhere(Scheduler::Target::WeightDecay) && optimizer->rule().name != "Adam")
    arguments.acceptWithoutEffect({"weight_decay"}, "beside a scheduler");
}

}  // namespace

std::optional<std::filesystem::path> findFolder(YamlMap& section, const std::string& key) {
  const std::optional<YamlValue> folder = section.find(key);
  if (!folder) return std::nullopt;
  if (folder->text().find("://") != std::string::npos) folder->unsupported("waferloom writes only to local folders");
  if (folder->text().empty()) folder->invalid("is empty; a folder is needed");
  if (std::error_code ignored; std::filesystem::is_regular_file(folder->text(), ignored))
    folder->invalid("is a file; a folder is needed");
  return folder->text();
}

TrainerOptions readTrainerOptions(YamlMap& init, bool trains) {
  TrainerOptions options;
  options.logging = readLogging(init.section("logging"));
  // So that it holds for the notices about the other sections too.
  if (options.logging.level) spdlog::set_level(*options.logging.level);
  options.backend = readBackendOptions(init);
  readOptimization(init, trains, options);
  options.precision = readPrecision(init.section("precision"), options.backend.device);
  options.loop = readTrainingLoop(init.section("loop"));
  options.checkpoint = readCheckpointing(init.section("checkpoint"));
  if (const std::optional<YamlValue> seed = init.find("seed"))
    options.seed = seed->integer(0, std::numeric_limits<int64_t>::max());
  init.refuse({"sparsity"});
  init.acceptWithoutEffect({"autorestart"});
  return options;
}

std::vector<CheckpointPath> readCheckpointPaths(YamlMap& section, const std::string& key) {
  const std::optional<YamlValue> given = section.find(key);
  if (!given) return {section.isExplicitlyNull(key) ? CheckpointPath(std::nullopt) : Autoload()};
  std::vector<CheckpointPath> paths;
  for (const YamlValue& path : given->items()) {
    if (path.text().find("://") != std::string::npos) path.unsupported("waferloom reads only local files");
    if (path.text().empty() || path.text() == "None") path.invalid("names no checkpoint; use null to load none");
    paths.emplace_back(std::filesystem::path(path.text()));
  }
  if (paths.empty()) given->invalid("names no checkpoint; use null to load none");
  return paths;
}

}  // namespace waferloom
