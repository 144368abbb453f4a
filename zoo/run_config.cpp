#include "zoo/run_config.h"

#include <spdlog/spdlog.h>

#include "zoo/legacy_layout.h"

namespace waferloom::zoo {
namespace {

/// Each as a file of its own would have it.
std::vector<YamlValue> splitPhases(const YamlValue& file, Mistakes& mistakes) {
  for (const auto& entry : file.entries())
    if (entry.first != "trainer") mistakes.attempt([&] { entry.second.unknownKey(entry.first, {"trainer"}); });
  const YamlValue trainer = YamlMap(file).require("trainer");
  if (!trainer.isList()) return {file.mappingOf({{"trainer", trainer}})};
  if (trainer.items().empty()) trainer.invalid("is a list of no phases");
  std::vector<YamlValue> phases;
  for (const YamlValue& item : trainer.items())
    mistakes.attempt([&] {
      if (!item.find("trainer") || item.find("trainer")->isList())
        item.invalid("a phase stands under a `trainer:` key of its own, as in `- trainer: {init: ...}`");
      phases.push_back(splitPhases(item, mistakes).front());
    });
  return phases;
}

std::optional<TextShape> textShapeOf(const Inputs& inputs) {
  const Input* labels = findInput(inputs, "labels");
  if (findInput(inputs, "attention_span") == nullptr || labels == nullptr || !labels->count) return std::nullopt;
  return TextShape{labels->shape.at(0).usual, labels->count->value};
}

CallbackContext contextOf(const Phase& phase) {
  const InitConfig& init = phase.config.init;
  return {.params = phase.params, .text = textShapeOf(init.model->inputs()), .isSparse = init.isSparse()};
}

TrainerOptions optionsOf(const InitConfig& init, const CallbackContext& context, bool trains) {
  TrainerOptions options = init.options(context, trains);
  options.model = ModelFactory(std::bind_front(&ModelConfig::build, init.model.config));
  return options;
}

/// What a mode takes from its section.
struct ModeSection {
  LoaderChoices training;
  LoaderChoices validation;
  CheckpointPaths checkpoints;
  const Config& keys;
};

ModeSection sectionFor(const PhaseConfig& phase, Mode mode) {
  if (trains(mode) && phase.fit)
    return {{phase.fit->training},
            mode == Mode::Fit ? phase.fit->validation : LoaderChoices(),
            phase.fit->checkpoints,
            *phase.fit};
  if (mode == Mode::Validate && phase.validate)
    return {{}, phase.validate->validation, phase.validate->checkpoints, *phase.validate};
  if (mode == Mode::ValidateAll && phase.validateAll)
    return {{}, phase.validateAll->validation, phase.validateAll->checkpoints, *phase.validateAll};
  const std::string loader = mode == Mode::Validate ? "val_dataloader" : "val_dataloaders";
  phase.place().invalid(fmt::format("has no `{}:` section, which this command needs; add one, with `{}:`",
                                    sectionName(mode), trains(mode) ? "train_dataloader" : loader));
}

RunConfig planRun(const Phase& phase, Mode mode) {
  const InitConfig& init = phase.config.init;
  const ModeSection section = sectionFor(phase.config, mode);
  const bool runs = init.backend.goal() == Goal::Run;
  if (!runs) section.keys.noteWithoutEffect({"ckpt_path", "ckpt_paths"}, "when nothing is run");
  if (trains(mode) && section.validation.empty() && init.loop.loop().validates())
    init.loop.noteWithoutEffect(
        {"eval_frequency"}, mode == Mode::Train ? "in the mode train; use train_and_eval" : "without a val_dataloader");

  RunConfig run;
  run.mode = mode;
  run.params = phase.params;
  run.checkpoints = section.checkpoints;
  const CallbackContext context = contextOf(phase);
  Mistakes mistakes;
  for (const LoaderChoice& loader : section.training)
    mistakes.attempt([&] { run.training = loader->loaderFor(init.model->inputs(), runs); });
  for (const LoaderChoice& loader : section.validation)
    mistakes.attempt([&] { run.validation.push_back(loader->loaderFor(init.model->inputs(), runs)); });
  mistakes.attempt([&] { run.trainer = optionsOf(init, context, trains(mode)); });
  mistakes.raise();
  if (mode == Mode::Train) run.trainer.loop.evalFrequency = 0;
  return run;
}

void checkHandOver(const PhaseConfig& earlier, const PhaseConfig& later) {
  const InitConfig& from = earlier.init;
  const InitConfig& to = later.init;
  if (!later.fit || !std::holds_alternative<Autoload>(later.fit->checkpoints.front()) || !to.checkpoint.autoloads ||
      from.checkpoint.root.value_or(from.modelDir) != to.checkpoint.root.value_or(to.modelDir))
    return;
  if (from.checkpoint.steps == 0) {
    from.checkpoint.placeOf("steps").warn("is 0, so this phase saves nothing for the next to take over");
    return;
  }
  const bool loadsAll =
      std::ranges::count(to.callbacks, "LoadCheckpointStates", &CallbackChoices::value_type::name) == 0;
  const bool endsAtMaxSteps = from.loop.maxSteps && !from.loop.numSteps && !from.loop.numEpochs;
  if (loadsAll && endsAtMaxSteps && to.loop.maxSteps && to.loop.maxSteps <= from.loop.maxSteps)
    to.loop.placeOf("max_steps")
        .invalid(fmt::format("counts from the start of the first phase, and the phase before ends at step {}; raise "
                             "it, or use num_steps",
                             from.loop.maxSteps.value_or(0)));
}

bool isFinished(const RunConfig& run) {
  const TrainerOptions& options = run.trainer;
  return trains(run.mode) && options.backend.goal == Goal::Run && options.checkpoint.autoloads &&
         options.loop.maxSteps &&
         CheckpointFolder(options.checkpoint, options.backend.modelDir).newestStep() >= options.loop.maxSteps;
}

void executePhase(const RunConfig& run) {
  // On the CPU a model takes its memory as it is built.
  if (const TrainerOptions& options = run.trainer; options.backend.device == DeviceKind::Cpu)
    requireRoomOnHost({.model = std::get<ModelFactory>(options.model), .optimizer = options.optimizer},
                      options.backend);
  Trainer trainer(run.trainer);
  try {
    if (trainer.runFolder()) trainer.runFolder()->saveParams(toYamlText(run.params));
    if (trains(run.mode)) {
      trainer.fit(run.training.value(), run.validation, run.checkpoints.front());
    } else if (run.mode == Mode::Validate) {
      trainer.validate(run.validation.front(), run.checkpoints.front());
    } else if (std::holds_alternative<Autoload>(run.checkpoints.front()) && run.trainer.backend.goal == Goal::Run) {
      const std::vector<std::filesystem::path> all =
          pathsOfFirstRank([&] { return trainer.checkpoints().listSound(); });
      trainer.validateAll(run.validation, {all.begin(), all.end()});
    } else {
      trainer.validateAll(run.validation, run.checkpoints);
    }
  } catch (const std::exception& error) {
    logFailure(error.what());
    throw;
  }
}

}  // namespace

std::string sectionName(Mode mode) {
  if (trains(mode)) return "fit";
  return mode == Mode::Validate ? "validate" : "validate_all";
}

std::vector<Phase> readPhases(const YamlValue& file, const YamlValue::Entries& flags, Mode mode, Mistakes earlier,
                              const Extension& extension) {
  std::vector<Phase> phases;
  earlier.attempt([&] {
    for (YamlValue root :
         isLegacyLayout(file) ? std::vector{toTrainerLayout(file, flags, mode, earlier)} : splitPhases(file, earlier))
      earlier.attempt([&] {
        for (const auto& [key, value] : flags) root = withRunSetting(root, key, value, mode);
        phases.push_back(
            {readConfig<PhaseConfig>(YamlMap(extension.adaptPhase(root)).require("trainer")), root.toSettings()});
      });
  });
  earlier.raise();
  for (size_t i = 1; i < phases.size() && trains(mode); ++i) checkHandOver(phases[i - 1].config, phases[i].config);
  return phases;
}

std::vector<RunConfig> planRuns(const std::vector<Phase>& phases, Mode mode) {
  std::vector<RunConfig> runs;
  Mistakes mistakes;
  for (const Phase& phase : phases) mistakes.attempt([&] { runs.push_back(planRun(phase, mode)); });
  mistakes.raise();
  return runs;
}

Ranks& joinRanks(const std::vector<Phase>& phases) {
  int64_t wafers = 1;
  Settings params = Settings::array();
  for (const Phase& phase : phases) {
    const InitConfig& init = phase.config.init;
    if (init.deviceKind() == DeviceKind::Csx) wafers = std::max(wafers, init.backend.cluster.wafers);
    Settings keys = phase.params.at("trainer");
    keys["init"] = withoutKeysOfHost(keys["init"]);
    params.push_back(keys);
  }
  Ranks& ranks = Ranks::join(wafers);
  ranks.requireSame("config", {{"trainer", phases.size() == 1 ? params.front() : params}});
  return ranks;
}

void execute(const std::vector<RunConfig>& runs, bool skipsFinished) {
  for (size_t i = 0; i < runs.size(); ++i) {
    const bool isPassedOver =
        (skipsFinished || i + 1 < runs.size()) &&
        Ranks::ofProcess().fromFirst("the start of a phase", [&] { return isFinished(runs[i]); }).get<bool>();
    if (runs.size() > 1) {
      spdlog::info("Phase {} of {}{}", i + 1, runs.size(), isPassedOver ? " has already reached its max_steps" : "");
    } else if (isPassedOver) {
      spdlog::info("The run has already reached its max_steps");
    }
    if (!isPassedOver) executePhase(runs[i]);
  }
}

void rehearse(const std::vector<Phase>& phases) {
  Mistakes mistakes;
  for (const Phase& phase : phases) {
    const InitConfig& init = phase.config.init;
    const CallbackContext context = contextOf(phase);

    for (const LoaderChoice& loader : phase.config.loaders())
      mistakes.attempt([&] { loader->loaderFor(init.model->inputs(), /*needsValues=*/false); });
    TrainerOptions options;
    if (!mistakes.attempt([&] { options = optionsOf(init, context, phase.config.fit.has_value()); })) continue;
    options.backend.goal = Goal::Validate;
    const ModelFactory& model = std::get<ModelFactory>(options.model);
    // Apart, so that a mistake in one hides none in the other.
    mistakes.attempt([&] {
      makeCsxBackend({.model = model, .optimizer = options.optimizer, .schedulers = options.schedulers},
                     options.backend);
    });
    if (!options.sparsity.empty())
      mistakes.attempt([&] { makeCsxBackend({.model = model, .sparsity = options.sparsity}, options.backend); });
  }
  mistakes.raise();
}

}  // namespace waferloom::zoo
