#include "trainer/trainer_config.h"

#include <spdlog/spdlog.h>

#include "runtime/compiler.h"
#include "support/text.h"

namespace waferloom {

Type<GridSize> gridSizeType() {
  const auto read = [](const YamlValue& given) {
    const std::optional<GridSize> size = parseGridSize(given.text());
    if (!size || std::ranges::max(*size) > YamlValue::kLargestCount)
      given.invalid(fmt::format("expected a width and a height such as 7x5, found '{}'", given.text()));
    return *size;
  };
  return {read, {{"title", "WxH"}, {"type", "string"}, {"pattern", R"(^\d+x\d+$)"}}};
}

Type<std::string> deviceType() { return types::oneOf({"CSX", "CPU"}, {"GPU"}); }

Type<std::variant<int64_t, double>> frequencyType() {
  using Frequency = std::variant<int64_t, double>;
  const auto read = [](const YamlValue& given) -> Frequency {
    if (parseInteger(given.text()) || given.toSettings().is_number_integer()) return given.integer(0);
    if (given.number() > 1)
      given.invalid("with a point it is a share of the run, at most 1.0; write a number of steps without one");
    return types::fraction().read(given);
  };
  const auto show = [](const Frequency& value) {
    return std::visit([](auto number) { return Settings(number); }, value);
  };
  return Type<Frequency>{read, types::nonNegative().schema, show}.orNull(0);
}

Type<std::optional<double>> lossScaleType() {
  const auto read = [](const YamlValue& given) -> std::optional<double> {
    if (lowerCase(given.text()) == "dynamic") return std::nullopt;
    if (!parseNumber(given.text()))
      given.invalid(fmt::format("expected a number or dynamic, found '{}'", given.text()));
    return given.number(Bounds::positive());
  };
  return {read,
          {{"title", "number above 0, or `dynamic`"},
           {"anyOf", {types::positive().schema, types::oneOf({"dynamic"}).schema}}},
          [](const std::optional<double>& scale) { return scale ? Settings(*scale) : Settings("dynamic"); }};
}

Type<std::vector<CheckpointPath>> checkpointPathsType() {
  using Paths = std::vector<CheckpointPath>;
  const auto read = [](const YamlValue& given) {
    constexpr const char* kNoName = "names no checkpoint; use null to load none";
    Paths paths;
    for (const YamlValue& path : given.items()) {
      if (path.text().empty() || path.text() == "None") path.invalid(kNoName);
      paths.emplace_back(std::filesystem::path(types::path().read(path)));
    }
    if (paths.empty()) given.invalid(kNoName);
    return paths;
  };
  return Type<Paths>{read, types::listOf(types::path()).schema}.orNull({std::nullopt});
}

Goal BackendConfig::goal() const {
  if (compilesOnly) return Goal::Compile;
  return validatesOnly ? Goal::Validate : Goal::Run;
}

void BackendConfig::check() {
  require(!validatesOnly || !compilesOnly, {"compile_only", "validate_only"},
          "cannot be combined with validate_only, which it includes");
  CompileOptions target = {.wafer = loadWafer(), .grid = grid};
  if (attemptAt("wafer", [&] { target.wafer = loadWafer(wafer.value_or(target.wafer.name)); }))
    attemptAt("grid", [&] { requireGridOnWafer(target); });
  if (goal() != Goal::Run) noteWithoutEffect({"block", "threads"}, "when nothing is run");
  if (strategy == "weight_streaming") noteWithoutEffect({"stages"}, "under weight streaming");
  if (engine == "cycle") noteWithoutEffect({"block"}, "on the cycle engine");
}

Precision PrecisionConfig::precision() const {
  const std::map<std::string, HalfType> halves = {
      {"bfloat16", HalfType::Bfloat16}, {"float16", HalfType::Float16}, {"cbfloat16", HalfType::Cbfloat16}};
  Precision precision = {.half = isEnabled ? std::optional(halves.at(halfType)) : std::nullopt,
                         .optLevel = static_cast<int>(optLevel),
                         .lossScale = lossScale.value_or(1),
                         .logsLossScale = logsLossScale,
                         .maxGradientNorm = maxGradientNorm,
                         .maxGradientValue = maxGradientValue};
  if (!lossScale)
    precision.lossScale = DynamicLossScale{initialLossScale, highestLossScale, lowestLossScale, stepsPerIncrease};
  return precision;
}

void PrecisionConfig::check() {
  if (const std::optional<std::string> mistake = precision().mistake(/*isOnCsx=*/false))
    attempt([&] { place().invalid(*mistake); });
  if (!isSound({"enabled", "fp16_type", "loss_scaling_factor"})) return;
  if (!isEnabled) noteWithoutEffect({"fp16_type", "precision_opt_level"}, "in float32");
  if (logsLossScale.value_or(false) && !precision().scalesLoss())
    noteWithoutEffect({"log_loss_scale"}, "where the loss is not scaled");
  if (lossScale) {
    noteWithoutEffect({"initial_loss_scale", "min_loss_scale", "max_loss_scale", "steps_per_increase"},
                      "without `loss_scaling_factor: dynamic`");
  } else if (const double highest = precision().highestLossScale(); initialLossScale > highest) {
    noteWithoutEffect({"initial_loss_scale"}, fmt::format("above max_loss_scale, which is {}", highest));
  }
}

TrainingLoop LoopConfig::loop() const {
  TrainingLoop loop = {numSteps, maxSteps, numEpochs, stepsPerEpoch, evalFrequency, evalSteps, gradAccumSteps};
  if (!loop.countsEpochs()) loop.stepsPerEpoch.reset();
  return loop;
}

void LoopConfig::check() {
  if (!loop().stepsPerEpoch) noteWithoutEffect({"steps_per_epoch"}, "without num_epochs");
  if (const std::optional<std::string> mistake = loop().mistake()) place().invalid(*mistake);
}

Checkpointing CheckpointConfig::checkpointing() const {
  return {steps, autoloads, !isLenient, savesInitial, root, name, hasStrictVersion, restoresSettings};
}

void CheckpointConfig::check() {
  if (const std::optional<std::string> mistake = checkpointing().mistake()) place().invalid(*mistake);
}

Logging LoggingConfig::logging() const {
  return {logSteps, level ? std::optional(spdlog::level::from_str(lowerCase(*level))) : std::nullopt};
}

void LoggingConfig::check() {
  if (const std::optional<spdlog::level::level_enum> lowest = logging().level) spdlog::set_level(*lowest);
}

void TrainerConfig::check() {
  if (optimizer && schedulers) {
    noteSettingsThatSchedulersReplace();
    resolve("optimizer", optimizerRegistry().named().show(*optimizer));
    requireKnownTags();
  }
  require(optimizer || !schedulers || schedulers->empty(), {"schedulers", "optimizer"}, "schedulers need an optimizer");
  if (!isSound({"device", "backend"})) return;
  if (deviceKind() == DeviceKind::Csx) {
    if (const std::optional<std::string> mistake = precision.precision().mistake(/*isOnCsx=*/true))
      precision.place().invalid(*mistake);
    return;
  }
  backend.noteWithoutEffect(
      {"wafer", "grid", "block", "engine", "execution_strategy", "stages", "dump_ir", "verify_pe", "compile_dir"},
      "on the CPU");
  if (backend.cluster.wafers > 1) backend.cluster.noteWithoutEffect({"num_csx"}, "on the CPU");
  resolve("backend", backend.resolved());
  if (precision.isEnabled) precision.noteWithoutEffect({"precision_opt_level"}, "on the CPU");
  if (backend.goal() != Goal::Run)
    backend.placeOf(backend.compilesOnly ? "compile_only" : "validate_only")
        .invalid("applies only to CSX; add --target_device CSX");
}

void TrainerConfig::requireKnownTags() {
  const std::vector<YamlValue> places = placeOf("schedulers").items();
  for (size_t i = 0; i < places.size(); ++i)
    for (const std::string& tag : schedulers.value()[i].tags())
      if (std::ranges::count(optimizer.value()->tags, tag, &TagConfig::tag) == 0)
        attempt([&] {
          places[i].invalid(fmt::format("is for the tag '{}', which the optimizer's `params` do not give", tag));
        });
}

void TrainerConfig::noteSettingsThatSchedulersReplace() const {
  const auto setsEverywhere = [&](Scheduler::Target target) {
    return std::ranges::any_of(schedulers.value(), [&](const Scheduler& scheduler) {
      return scheduler.target() == target && scheduler.tags().empty();
    });
  };
  const auto& [name, arguments] = optimizer.value();
  // ASGD takes its first step at its own rate, and Adam's weight_decay is an L2 term, which no scheduler sets.
  if (setsEverywhere(Scheduler::Target::Rate) && name != "ASGD")
    arguments->noteWithoutEffect({"lr"}, "beside a scheduler");
  if (setsEverywhere(Scheduler::Target::WeightDecay) && name != "Adam")
    arguments->noteWithoutEffect({"weight_decay"}, "beside a scheduler");
}

TrainerOptions TrainerConfig::options(const CallbackContext& context, bool trains) const {
  TrainerOptions options;
  if (trains) {
    if (!optimizer) place().invalid("'optimizer' is missing");
    options.optimizer.emplace(*optimizer->config);
    options.schedulers = schedulers.value_or(options.schedulers);
  }
  options.precision = precision.precision();
  options.sparsity = sparsity.value_or(options.sparsity);
  options.loop = loop.loop();
  options.logging = logging.logging();
  options.seed = seed;
  options.checkpoint = checkpoint.checkpointing();

  BackendOptions& run = options.backend;
  run.device = deviceKind();
  run.goal = backend.goal();
  run.modelDir = modelDir;
  run.compileDir = backend.compileDir;
  run.dumpIr = backend.dumpsIr;
  run.verifiesPe = backend.verifiesPe;
  if (backend.wafer) run.compile.wafer = loadWafer(*backend.wafer);
  run.compile.grid = backend.grid;
  if (backend.strategy == "pipeline") run.compile.strategy = Strategy::Pipeline;
  if (backend.strategy == "auto") run.compile.strategy.reset();
  run.compile.stages = backend.stages;
  run.engine.kind = backend.engine == "cycle" ? EngineKind::Cycle : EngineKind::Fast;
  run.engine.block = backend.block;
  if (backend.threads) run.engine.threads = *backend.threads;
  run.compile.wafers = backend.cluster.wafers;
  for (const bool areForAllSteps : {true, false})
    for (const auto& [name, callback] : callbacks)
      if (callback) callback->setFlags(run, areForAllSteps);

  options.callbacks = buildCallbacks(callbacks, context);
  options.checksLoss = !isTurnedOff(callbacks, "CheckLoss");
  options.loggers = buildLoggers(loggers);
  return options;
}

Settings withoutKeysOfHost(Settings init) {
  init.erase("model_dir");
  for (const auto& [section, key] :
       {std::pair("backend", "threads"), std::pair("backend", "compile_dir"), std::pair("logging", "log_level")}) {
    if (!init[section].is_object()) init[section] = Settings::object();
    init[section].erase(key);
  }
  return init;
}

void defineTrainerChoices(Settings& definitions) {
  optimizerRegistry().define(definitions);
  schedulerRegistry().define(definitions);
  levelRegistry().define(definitions, "type");
  callbackRegistry().define(definitions);
  loggerRegistry().define(definitions);
}

}  // namespace waferloom
