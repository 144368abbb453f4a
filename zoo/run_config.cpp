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
  return {.params = phase.params,
          .text = textShapeOf(init.model->inputs()),
          .isSparse = init.sparsity && !init.sparsity->empty(),
          .places = init.deviceKind() == DeviceKind::Csx && init.backend.goal() != Goal::Validate};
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
  CallbackContext context = contextOf(phase);
  Mistakes mistakes;
  for (const LoaderChoice& loader : section.training) {
    context.trainingBatchSizes.push_back(loader->batchSize);
    mistakes.attempt([&] { run.training = loader->loaderFor(init.model->inputs(), runs); });
  }
  for (const LoaderChoice& loader : section.validation) {
    context.validationBatchSizes.push_back(loader->batchSize);
    mistakes.attempt([&] { run.validation.push_back(loader->loaderFor(init.model->inputs(), runs)); });
  }
  mistakes.attempt([&] { run.trainer = optionsOf(init, context, trains(mode)); });
  mistakes.raise();
  if (mode == Mode::Train) run.trainer.loop.evalFrequency = 0;
  return run;
}

bool isFinished(const RunConfig& run) {
  const TrainerOptions& options = run.trainer;
  return trains(run.mode) && options.backend.goal == Goal::Run && options.checkpoint.autoloads &&
         options.loop.maxSteps &&
         CheckpointFolder(options.checkpoint, options.backend.modelDir).newestStep() >= options.loop.maxSteps;
}

void executePhase(const RunConfig& run) {
  Trainer trainer(run.trainer);
  try {
    if (trainer.runFolder()) trainer.runFolder()->saveParams(toYamlText(run.params));
    if (trains(run.mode)) {
      trainer.fit(run.training.value(), run.validation, run.checkpoints.front());
    } else if (run.mode == Mode::Validate) {
      trainer.validate(run.validation.front(), run.checkpoints.front());
    } else if (std::holds_alternative<Autoload>(run.checkpoints.front()) && run.trainer.backend.goal == Goal::Run) {
      const std::vector<std::filesystem::path> all = trainer.checkpoints().listSound();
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

std::vector<Phase> readPhases(const YamlValue& file, const YamlValue::Entries& flags, Mode mode, Mistakes earlier) {
  std::vector<Phase> phases;
  earlier.attempt([&] {
    // Refuses anchors that hold themselves, or multiply without bound.
    file.toSettings();
    for (YamlValue root :
         isLegacyLayout(file) ? std::vector{toTrainerLayout(file, flags, mode, earlier)} : splitPhases(file, earlier))
      earlier.attempt([&] {
        for (const auto& [key, value] : flags) root = withRunSetting(root, key, value, mode);
        phases.push_back({readConfig<PhaseConfig>(YamlMap(root).require("trainer")), root.toSettings()});
      });
  });
  earlier.raise();
  return phases;
}

std::vector<RunConfig> planRuns(const std::vector<Phase>& phases, Mode mode) {
  std::vector<RunConfig> runs;
  Mistakes mistakes;
  for (const Phase& phase : phases) mistakes.attempt([&] { runs.push_back(planRun(phase, mode)); });
  mistakes.raise();
  return runs;
}

void execute(const std::vector<RunConfig>& runs) {
  for (size_t i = 0; i < runs.size(); ++i) {
    const bool isPassedOver = i + 1 < runs.size() && isFinished(runs[i]);
    if (runs.size() > 1)
      spdlog::info("Phase {} of {}{}", i + 1, runs.size(), isPassedOver ? " has already reached its max_steps" : "");
    if (!isPassedOver) executePhase(runs[i]);
  }
}

void rehearse(const std::vector<Phase>& phases) {
  Mistakes mistakes;
  for (const Phase& phase : phases) {
    const InitConfig& init = phase.config.init;
    CallbackContext context = contextOf(phase);
    context.places = false;
    if (phase.config.fit) context.trainingBatchSizes = {phase.config.fit->training->batchSize};
    for (const LoaderChoice& loader : phase.config.loaders())
      mistakes.attempt([&] { loader->loaderFor(init.model->inputs(), /*needsValues=*/false); });
    mistakes.attempt([&] {
      const TrainerOptions options = optionsOf(init, context, phase.config.fit.has_value());
      BackendOptions tracing = options.backend;
      tracing.goal = Goal::Validate;
      makeCsxBackend({.model = std::get<ModelFactory>(options.model),
                      .optimizer = options.optimizer,
                      .schedulers = options.schedulers,
                      .sparsity = options.sparsity},
                     tracing);
    });
  }
  mistakes.raise();
}

}  // namespace waferloom::zoo
