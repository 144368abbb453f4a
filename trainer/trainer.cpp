#include "trainer/trainer.h"

#include <spdlog/spdlog.h>

#include <cmath>
#include <random>

#include "support/signals.h"
#include "trainer/callbacks/loss_curve.h"
#include "trainer/callbacks/monitors.h"

namespace waferloom {
namespace {

std::string passOfLoader(size_t number) { return number == 0 ? "eval" : fmt::format("eval_{}", number); }

void requireSound(const TrainerOptions& options) {
  for (const std::optional<std::string>& mistake : {options.loop.mistake(), options.checkpoint.mistake()})
    if (mistake) fail(Status::InvalidInput, "{}", *mistake);
  if (options.logging.logSteps < 1)
    fail(Status::InvalidInput, "log_steps must be at least 1, not {}", options.logging.logSteps);
  if (!options.optimizer && !options.schedulers.empty()) fail(Status::InvalidInput, "schedulers need an optimizer");
}

void explainPrecision(const Precision& precision, DeviceKind device) {
  if (device == DeviceKind::Cpu && precision.half && precision.half != HalfType::Bfloat16)
    spdlog::info("The CPU computes in bfloat16 in place of {}", precision.name());
  if (precision.asksForLossScale() && !precision.mayScaleLoss())
    spdlog::info("Loss scaling has no effect in {}, which has the range that gradients need", precision.name());
}

uint64_t drawSeed() {
  const uint64_t seed = std::random_device()();
  spdlog::warn("No seed is set. To repeat this run, set trainer.init.seed to {}", seed);
  return seed;
}

ModelFactory asFactory(const std::variant<std::shared_ptr<Model>, ModelFactory>& model) {
  if (const auto* factory = std::get_if<ModelFactory>(&model)) return *factory;
  return
      [module = std::get<std::shared_ptr<Model>>(model)](c10::Device /*device*/, uint64_t /*seed*/) { return module; };
}

}  // namespace

Trainer::Trainer(TrainerOptions options)
    : options_(std::move(options)),
      checkpoints_(options_.checkpoint, options_.backend.modelDir),
      hooks_{this, options_.callbacks} {
  startLogging();
  if (options_.logging.level) spdlog::set_level(*options_.logging.level);
  requireSound(options_);
  ranks_ = &Ranks::join(options_.backend.mostRanks());
  ranks_->together([&] { setUp(); });
}

void Trainer::setUp() {
  if (isFirstRank() && options_.backend.goal != Goal::Validate) runFolder_.emplace(options_.backend.modelDir);
  if (isFirstRank() && options_.backend.goal == Goal::Run) checkpoints_.claim();
  if (const Precision& precision = options_.precision;
      precision.logsLossScale.value_or(std::holds_alternative<DynamicLossScale>(precision.lossScale)))
    hooks_.callbacks.insert(hooks_.callbacks.begin(), std::make_shared<LogLossScale>());
  if (runFolder_ && options_.backend.device == DeviceKind::Csx)
    hooks_.callbacks.insert(hooks_.callbacks.begin(), std::make_shared<LossCurve>());
  hooks_.callbacks.insert(hooks_.callbacks.end(), options_.loggers.begin(), options_.loggers.end());
  if (std::ranges::count(hooks_.callbacks, nullptr) > 0) fail(Status::InvalidInput, "a callback or a logger is null");
  explainPrecision(options_.precision, options_.backend.device);

  hooks_(&Callback::preSetup);
  backend_ =
      makeBackend({.model = asFactory(options_.model),
                   .optimizer = options_.optimizer,
                   .schedulers = options_.schedulers,
                   .precision = options_.precision,
                   .batchesPerUpdate = options_.loop.gradAccumSteps,
                   .seed = options_.seed ? *options_.seed : ranks_->fromFirst("the seed", drawSeed).get<uint64_t>(),
                   .hooks = hooks_,
                   .sparsity = options_.sparsity},
                  options_.backend);
  sparsifier_ = std::make_unique<Sparsifier>(*backend_);
  hooks_(&Callback::setup);
  hooks_(&Callback::postSetup);
}

Trainer::~Trainer() { hooks_(&Callback::finalize); }

Backend& Trainer::backend() {
  if (!backend_) fail(Status::InvalidInput, "there is no model yet in preSetup; use setup");
  return *backend_;
}

double Trainer::validate(const DataLoader& loader, const CheckpointPath& checkpoint) {
  progress_.loss = std::nan("");
  ranks_->together([&] {
    notifyingOfErrors(&Callback::onValidateException, [&] {
      requireSameRun({loader});
      if (prepareValidation({loader}, 1)) validatePass(loader, checkpoint);
    });
  });
  return progress_.loss;
}

void Trainer::validateAll(const std::vector<DataLoader>& loaders, const std::vector<CheckpointPath>& checkpoints) {
  ranks_->together([&] {
    std::vector<CheckpointPath> each;
    for (const CheckpointPath& checkpoint : checkpoints) {
      const auto* pattern = std::get_if<std::filesystem::path>(&checkpoint);
      if (pattern == nullptr || options_.backend.goal != Goal::Run) {
        each.push_back(checkpoint);
      } else {
        std::ranges::copy(pathsOfFirstRank([&] { return expandGlob(*pattern); }), std::back_inserter(each));
      }
    }
    requireSameRun(loaders);
    if (prepareValidation(loaders, std::ssize(each))) validateEach(loaders, each);
  });
}

size_t Trainer::numberOf(const DataLoader& loader) {
  const size_t number = std::ranges::find_if(preparedLoaders_, std::bind_front(&DataLoader::hasBatchesLike, &loader)) -
                        preparedLoaders_.begin();
  if (number == preparedLoaders_.size()) {
    backend_->prepareValidation(passOfLoader(number), loader.example());
    preparedLoaders_.push_back(loader);
  }
  return number;
}

bool Trainer::prepareFit(const std::vector<DataLoader>& validation) {
  const std::vector<DataLoader> loaders = options_.loop.validates() ? validation : std::vector<DataLoader>();
  if (options_.loop.evalSteps && loaders.empty()) spdlog::info("eval_steps has no effect, since nothing is validated");
  progress_.training = {};
  backend_->planSteps(progress_.plan.steps(), options_.loop.stepsPerEpoch.value_or(training_->batchesPerEpoch()));
  backend_->prepareTraining(training_->example());
  return prepareValidation(loaders, progress_.plan.stageCount(), {{Backend::kTraining, progress_.plan.steps()}});
}

bool Trainer::prepareValidation(const std::vector<DataLoader>& loaders, int64_t rounds,
                                std::map<std::string, int64_t> runs) {
  progress_.validation = {};
  progress_.plannedValidationBatches = 0;
  for (const DataLoader& loader : loaders) {
    const int64_t batches = rounds * options_.loop.evalSteps.value_or(loader.batchesPerEpoch());
    runs[passOfLoader(numberOf(loader))] += batches;
    progress_.plannedValidationBatches += batches;
  }
  if (runs.contains(Backend::kTraining)) hooks_(&Callback::onFitPrepared);
  hooks_(&Callback::onStepsPrepared);
  const Goal goal = options_.backend.goal;
  if (goal == Goal::Run) {
    backend_->announce(runs);
    adoptStateOfFirstRank();
  } else {
    spdlog::info(goal == Goal::Validate ? "Compile validated locally" : "Compile completed successfully!");
  }
  return goal == Goal::Run;
}

int64_t Trainer::startValidating(const DataLoader& loader) {
  const std::optional<int64_t>& steps = options_.loop.evalSteps;
  if (const int64_t rest = loader.sampleCount() - loader.batchesPerEpoch() * loader.batchSize(); rest > 0 && !steps)
    spdlog::info("Validating on {} of {} samples; the last {} do not fill a batch", loader.sampleCount() - rest,
                 loader.sampleCount(), rest);
  if (steps > loader.batchesPerEpoch())
    spdlog::warn("eval_steps is {}, but the data has {} batches; some samples count more than once", *steps,
                 loader.batchesPerEpoch());
  // A module that is given may come with trained weights.
  if (isUntrained() && std::holds_alternative<ModelFactory>(options_.model))
    spdlog::warn("No checkpoint is loaded, so the model is validated untrained");
  for (const std::shared_ptr<Metric>& metric : learner().metrics()) (*metric).reset();
  const size_t number = numberOf(loader);
  metricPrefix_ = fmt::format("validate_{}/", number);
  progress_.startLoop(/*validates=*/true, passOfLoader(number), steps.value_or(loader.batchesPerEpoch()));
  return progress_.loopBatches;
}

void Trainer::endLoop(void (Callback::*hook)(Trainer&)) {
  progress_.isLogStep = true;
  hooks_(hook);
  metricPrefix_.clear();
  flushLoggers();
}

std::string Trainer::presentPlace() const {
  return progress_.isValidating
             ? fmt::format("in validation batch {} after step {}", progress_.batchIndex + 1, globalStep())
             : fmt::format("at step {}", globalStep() + 1);
}

Tensors Trainer::nextBatch(DataLoader& loader, bool isBetweenSteps) {
  const auto saveWorkDone = [&] {
    // The signal that stops the run may have ended a loader's workers too, on any rank.
    if (isBetweenSteps && isFitting_ && isFirstRank() && StopSignals::received()) saveBeforeStopping();
    const bool hasUnsavedWork = isFitting_ && globalStep() > progress_.plan.startStep && savedStep_ != globalStep();
    if (isBetweenSteps && hasUnsavedWork && options_.checkpoint.steps > 0) saveCheckpoint();
  };
  try {
    return loader.next();
  } catch (const Error& error) {
    saveWorkDone();
    fail(error.status(), "{}: {}", presentPlace(), error.what());
  } catch (...) {
    saveWorkDone();
    throw;
  }
}

void Trainer::requireFinite(double loss) const {
  if (!options_.checksLoss || std::isfinite(loss)) return;
  fail(Status::RunFailed, "the loss is {} {}. Check that this batch has labels that count; else {}",
       std::isnan(loss) ? std::abs(loss) : loss, presentPlace(), options_.precision.adviceOnDivergence());
}

void Trainer::logMetrics(const Scalars& metrics) {
  if (!progress_.isLogStep || !isFirstRank()) return;
  Scalars named;
  for (const auto& [name, value] : metrics) named[metricPrefix_ + name] = value;
  for (const std::shared_ptr<Logger>& logger : options_.loggers) logger->logMetrics(named, metricStep_);
}

void Trainer::flushLoggers() const {
  for (const std::shared_ptr<Logger>& logger : options_.loggers) logger->flush();
}

void Trainer::afterStep(Tensors values, std::function<void(const Tensors&)> use) {
  learner().defer({std::move(values), std::move(use)});
}

void Trainer::logAfterStep(Tensors scalars) {
  afterStep(std::move(scalars), [this](const Tensors& values) {
    Scalars metrics;
    for (const auto& [name, value] : values) metrics[name] = value.item<double>();
    logMetrics(metrics);
  });
}

void Trainer::notifyingOfErrors(ExceptionHook hook, const std::function<void()>& body) {
  try {
    body();
  } catch (const std::exception& error) {
    progress_.isLogStep = true;
    metricPrefix_.clear();
    showStatusLine("");
    hooks_(hook, error);
    throw;
  }
}

}  // namespace waferloom
