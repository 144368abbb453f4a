#include "trainer/config.h"

#include <spdlog/spdlog.h>

#include <random>

#include "support/text.h"

namespace waferloom {
namespace {

void applyOverrides(YamlMap& section, const Overrides& overrides, const std::vector<std::string>& keys) {
  for (const std::string& key : keys)
    if (const auto given = overrides.find(key); given != overrides.end()) section.set(key, given->second);
}

std::optional<int64_t> findCount(YamlMap& section, const std::string& key) {
  const std::optional<YamlValue> value = section.find(key);
  return value ? std::optional(value->integer()) : std::nullopt;
}

std::optional<double> findLimit(YamlMap& section, const std::string& key) {
  const std::optional<YamlValue> value = section.find(key);
  return value ? std::optional(value->number(Bounds::positive())) : std::nullopt;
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

void readCluster(YamlMap cluster, const Overrides& overrides) {
  applyOverrides(cluster, overrides, {"num_csx"});
  if (cluster.integer("num_csx", 1) > 1) cluster.refuseUnless("num_csx", "1");
  cluster.acceptWithoutEffect({"mgmt_address", "mgmt_namespace", "credentials_path", "mount_dirs", "python_paths",
                               "cbcore_image", "job_labels", "job_priority", "job_time_sec", "disable_version_check",
                               "num_workers_per_csx", "max_wgt_servers", "max_act_per_csx"});
  cluster.finish();
}

/// A whole number counts steps and a fraction is a share of the run, so `1` and `1.0` differ.
void readEvalFrequency(YamlMap& section, TrainingLoop& loop) {
  const std::optional<YamlValue> frequency = section.find("eval_frequency");
  if (frequency || section.isExplicitlyNull("eval_frequency")) loop.evalEveryFraction.reset();
  if (!frequency || frequency->number(Bounds::nonNegative()) == 0) return;
  if (parseInteger(frequency->text())) {
    loop.evalEverySteps = frequency->integer();
  } else {
    loop.evalEveryFraction = frequency->number({.highest = 1});
  }
}

uint64_t readSeed(YamlMap& init) {
  if (const std::optional<YamlValue> seed = init.find("seed"))
    return seed->integer(0, std::numeric_limits<int64_t>::max());
  const uint64_t seed = std::random_device()();
  spdlog::warn("No seed is set. To repeat this run, set trainer.init.seed to {}", seed);
  return seed;
}

}  // namespace

BackendOptions readBackendOptions(YamlMap& init, const Overrides& overrides) {
  YamlMap backend = init.section("backend");
  applyOverrides(init, overrides, {"model_dir"});
  applyOverrides(backend, overrides,
                 {"backend_type", "validate_only", "compile_only", "wafer", "grid", "block", "threads", "engine",
                  "execution_strategy", "dump_ir"});
  BackendOptions options{.device = readDevice(init, backend)};
  options.goal = readGoal(backend, options.device);
  if (const std::optional<YamlValue> folder = init.find("model_dir")) {
    options.modelDir = folder->text();
    if (std::error_code ignored; is_regular_file(options.modelDir, ignored))
      folder->invalid("is a file; a folder is needed");
  }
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
    backend.acceptWithoutEffect({"wafer", "grid", "block", "engine", "execution_strategy", "dump_ir"}, "on the CPU");
  if (options.goal != Goal::Run) backend.acceptWithoutEffect({"block", "threads"}, "when nothing is run");
  if (options.engine.kind == EngineKind::Cycle) backend.acceptWithoutEffect({"block"}, "on the cycle engine");
  backend.refuse({"compile_dir"});
  readCluster(backend.section("cluster_config"), overrides);
  backend.finish();
  return options;
}

TrainingLoop readTrainingLoop(YamlMap& init, const Overrides& overrides) {
  YamlMap section = init.section("loop");
  applyOverrides(section, overrides, {"max_steps", "eval_steps"});
  TrainingLoop loop{.maxSteps = findCount(section, "max_steps"),
                    .numEpochs = findCount(section, "num_epochs"),
                    .stepsPerEpoch = findCount(section, "steps_per_epoch"),
                    .evalSteps = findCount(section, "eval_steps")};
  // Every run starts from step 0, so more steps and a last step are the same limit.
  if (const std::optional<int64_t> steps = findCount(section, "num_steps")) {
    if (loop.numEpochs) section.value().invalid("give num_steps or num_epochs, not both");
    loop.maxSteps = std::min(*steps, loop.maxSteps.value_or(*steps));
  }
  if (loop.maxSteps && !loop.numEpochs) section.acceptWithoutEffect({"steps_per_epoch"}, "without num_epochs");
  readEvalFrequency(section, loop);
  section.refuseUnless("grad_accum_steps", "1");
  section.finish();

  YamlMap logging = init.section("logging");
  loop.logSteps = logging.integer("log_steps", 1);
  logging.refuseUnless("log_level", "INFO");
  logging.acceptWithoutEffect({"wsc_log_level", "enable_act_frequency"});
  logging.finish();
  return loop;
}

Recipe readRecipe(YamlMap& init) {
  const OptimizerConfig optimizer = readOptimizer(init.require("optimizer"));
  Recipe recipe{.optimizer = optimizer.optimizer, .schedule = constantSchedule(optimizer.rate), .seed = readSeed(init)};
  if (const std::optional<YamlValue> schedulers = init.find("schedulers")) {
    const std::vector<YamlValue> list = schedulers->items();
    if (list.size() > 1) list[1].unsupported("only one scheduler is supported; put several in a SequentialLR");
    if (!list.empty()) {
      recipe.schedule = readSchedule(list.front());
      YamlMap(init.require("optimizer").onlyEntry().second)
          .acceptWithoutEffect({"lr", "learning_rate"}, "beside a scheduler");
    }
  }

  YamlMap precision = init.section("precision");
  if (precision.boolean("enabled", !precision.value().isNull()))
    precision.value().unsupported("mixed precision is not supported; set `enabled: false` here to train in float32");
  precision.acceptWithoutEffect({"fp16_type", "precision_opt_level", "loss_scaling_factor", "initial_loss_scale",
                                 "min_loss_scale", "max_loss_scale", "steps_per_increase", "log_loss_scale"});
  recipe.maxGradientNorm = findLimit(precision, "max_gradient_norm");
  recipe.maxGradientValue = findLimit(precision, "max_gradient_value");
  if (recipe.maxGradientNorm && recipe.maxGradientValue)
    precision.value().invalid("give max_gradient_norm or max_gradient_value, not both");
  precision.finish();
  return recipe;
}

void refuseMissingFeatures(YamlMap& init) {
  init.refuse({"sparsity"});
  init.acceptWithoutEffect({"autorestart"});

  YamlMap checkpoint = init.section("checkpoint");
  checkpoint.refuseUnless("steps", "0");
  checkpoint.refuseUnless("save_initial_checkpoint", "false");
  checkpoint.refuseUnless("autoload_last_checkpoint", "false");
  checkpoint.acceptWithoutEffect(
      {"disable_strict_checkpoint_loading", "checkpoint_root", "checkpoint_name", "strict_version"});
  checkpoint.finish();

  if (const std::optional<YamlValue> loggers = init.find("loggers"))
    for (const YamlValue& logger : loggers->items()) {
      const auto [name, arguments] = logger.onlyEntry();
      // A null value turns a logger off. Progress lines are always on, and the others always off.
      const std::vector<std::string> others = {"TensorBoardLogger", "TelemetryLogger", "WandbLogger"};
      const std::vector<std::string> progress = {"ProgressLogger"};
      arguments.nameAmong(name, arguments.isNull() ? others : progress, arguments.isNull() ? progress : others);
      YamlMap(arguments).finish();
    }
}

}  // namespace waferloom
