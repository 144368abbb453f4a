#pragma once

#include <spdlog/common.h>

#include <set>

#include "trainer/checkpoint_folder.h"
#include "trainer/data_loader.h"
#include "trainer/ranks/ranks.h"
#include "trainer/run_folder.h"
#include "trainer/sparsifier.h"
#include "trainer/step/backend.h"
#include "trainer/training_loop.h"

namespace waferloom {

struct Logging {
  int64_t logSteps = 1;
  /// By default, spdlog's stays as it is.
  std::optional<spdlog::level::level_enum> level;
};

/// The arguments of Model Zoo's `Trainer`.
struct TrainerOptions {
  /// On CSX a module is moved to the device, and its values are then read through `Trainer::backend`.
  std::variant<std::shared_ptr<Model>, ModelFactory> model;
  std::optional<Optimizer> optimizer;
  std::vector<Scheduler> schedulers;
  Precision precision;
  std::vector<SparsityConfig> sparsity;
  TrainingLoop loop;
  Logging logging;
  /// A config file adds `defaultCallbacks()` and `defaultLoggers()` to its own.
  Callbacks callbacks;
  Loggers loggers;
  /// By default one is drawn, with a warning.
  std::optional<uint64_t> seed;
  /// Model Zoo's CheckLoss: a loss that is not finite stops the run, before it reaches the weights.
  bool checksLoss = true;
  // These two are last, because GCC destroys such members twice if a later initialiser throws, as a mistaken
  // `Optimizer` does. docs/architecture.md has the details.
  /// The device and the model directory are here too.
  BackendOptions backend;
  Checkpointing checkpoint;
};

/// Trains and validates one model. It holds the model directory for as long as it lives. Under `Goal::Validate` or
/// `Goal::Compile`, each method stops once its steps are prepared, and no checkpoint is read or written.
///
/// Under torchrun or srun, every rank makes the same trainer and calls `fit` and `validate` alike. Rank 0 logs and
/// saves. On a rank that has no wafer, the constructor throws `Dismissed`.
class Trainer {
 public:
  explicit Trainer(TrainerOptions options);
  ~Trainer();
  Trainer(const Trainer&) = delete;
  Trainer& operator=(const Trainer&) = delete;

  /// On SIGINT, SIGTERM or SIGHUP it finishes the step, saves a checkpoint and throws `Interrupted`.
  void fit(DataLoader training, const std::vector<DataLoader>& validation = {}, const CheckpointPath& checkpoint = {});
  /// Returns the mean of the batches' losses.
  double validate(const DataLoader& loader, const CheckpointPath& checkpoint = {});
  /// Each checkpoint on each loader. A file name may be a glob.
  void validateAll(const std::vector<DataLoader>& loaders,
                   const std::vector<CheckpointPath>& checkpoints = {Autoload()});

  /// Between steps only. On any rank but the first it does nothing, and returns an empty path.
  std::filesystem::path saveCheckpoint();
  /// Makes `fit` end after the present step, as if that were its last, but without a closing validation.
  void stop() { isStopRequested_ = true; }

  /// They reach the loggers only on a log step.
  void logMetrics(const Scalars& metrics);
  /// For a hook inside the step: `use` gets host copies of `values`, each time that step has run.
  void afterStep(Tensors values, std::function<void(const Tensors&)> use);
  /// Likewise, to log scalars.
  void logAfterStep(Tensors scalars);

  const TrainerOptions& options() const { return options_; }
  const Progress& progress() const { return progress_; }
  int64_t globalStep() const { return progress_.globalStep; }
  /// Hooks are called on every rank. One that writes or prints should do so only on this.
  bool isFirstRank() const { return ranks_->isFirst(); }
  Backend& backend();
  Learner& learner() { return backend().learner(); }
  /// The updates that sparsity's schedules have counted.
  int64_t sparsityStep() const { return sparsifier_->step(); }
  const CheckpointFolder& checkpoints() const { return checkpoints_; }
  /// Absent under `Goal::Validate`, which writes nothing, and on any rank but the first.
  const std::optional<RunFolder>& runFolder() const { return runFolder_; }

  /// The first callback or logger of this type, or null.
  template <typename Kind>
  Kind* find() const {
    for (const std::shared_ptr<Callback>& callback : hooks_.callbacks)
      if (auto* found = dynamic_cast<Kind*>(callback.get())) return found;
    return nullptr;
  }

 private:
  using ExceptionHook = void (Callback::*)(Trainer&, const std::exception&);

  /// Marks the time within `fit`.
  class FitScope {
   public:
    explicit FitScope(Trainer& trainer) : trainer_(trainer) {
      trainer.isFitting_ = true;
      trainer.isStopRequested_ = false;
    }
    ~FitScope() {
      trainer_.isFitting_ = false;
      trainer_.stopSignal_.reset();
      trainer_.progress_.plan = {};
    }
    FitScope(const FitScope&) = delete;
    FitScope& operator=(const FitScope&) = delete;

   private:
    Trainer& trainer_;
  };

  void setUp();
  void runFit(const std::vector<DataLoader>& validation, const CheckpointPath& checkpoint);
  void trainStage();
  void trainStep();
  /// Wrong data ends the run. If that is between steps, the steps done are saved first.
  Tensors nextBatch(DataLoader& loader, bool isBetweenSteps);
  /// Such as "at step 4".
  std::string presentPlace() const;
  void validateEach(const std::vector<DataLoader>& loaders, const std::vector<CheckpointPath>& checkpoints);
  void validatePass(DataLoader loader, const CheckpointPath& checkpoint);

  /// These return whether the goal is to run the steps.
  bool prepareFit(const std::vector<DataLoader>& validation);
  bool prepareValidation(const std::vector<DataLoader>& loaders, int64_t rounds,
                         std::map<std::string, int64_t> runs = {});
  /// Prepares its pass on first use.
  size_t numberOf(const DataLoader& loader);
  /// Returns the number of batches.
  int64_t startValidating(const DataLoader& loader);

  /// All that decides which steps the ranks take, and on what.
  void requireSameRun(const std::vector<DataLoader>& validation);
  /// A module that is given may have other weights in each process.
  void adoptStateOfFirstRank();
  /// That of rank 0.
  std::optional<OpenCheckpoint> open(const CheckpointPath& choice);
  void load(const CheckpointPath& choice);
  void warnOfWorkAtRisk(const CheckpointPath& choice) const;
  void saveIfAskedInitially();
  void saveBeforeStopping();
  /// What any rank has received, or was asked, holds for all.
  bool isStopping();
  bool isUntrained() const { return loadedWeights_.empty() && globalStep() == 0; }
  void requireFinite(double loss) const;
  void flushLoggers() const;
  void endLoop(void (Callback::*hook)(Trainer&));
  void notifyingOfErrors(ExceptionHook hook, const std::function<void()>& body);

  TrainerOptions options_;
  Ranks* ranks_ = nullptr;
  std::optional<RunFolder> runFolder_;
  CheckpointFolder checkpoints_;
  Hooks hooks_;
  std::unique_ptr<Backend> backend_;
  std::unique_ptr<Sparsifier> sparsifier_;

  Progress progress_;
  std::optional<DataLoader> training_;
  /// In the order of their first use, which numbers them.
  std::vector<DataLoader> preparedLoaders_;
  /// The step and prefix under which metrics are logged now.
  int64_t metricStep_ = 0;
  std::string metricPrefix_;
  /// The global step, if the model directory has a checkpoint of the present state.
  std::optional<int64_t> savedStep_;
  std::set<const c10::TensorImpl*> loadedWeights_;
  bool isFitting_ = false;
  bool isStopRequested_ = false;
  /// As of the last `isStopping`.
  std::optional<int> stopSignal_;
};

}  // namespace waferloom
