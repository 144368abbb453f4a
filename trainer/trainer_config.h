// The keys of `trainer.init`, all but the model.
#pragma once

#include "trainer/callbacks/catalog.h"
#include "trainer/callbacks/flags.h"
#include "trainer/step/scheduler_config.h"
#include "trainer/trainer.h"

namespace waferloom {

Type<GridSize> gridSizeType();
Type<std::string> deviceType();
/// A whole number of steps, or with a point a share of the run.
Type<std::variant<int64_t, double>> frequencyType();
/// Absent for "dynamic".
Type<std::optional<double>> lossScaleType();
/// For `ckpt_path` and `ckpt_paths`, where null loads nothing.
Type<std::vector<CheckpointPath>> checkpointPathsType();

struct ClusterConfig : Config {
  using Config::Config;
  int64_t wafers = field("num_csx", types::integer(1, 2048), 1,
                         "The wafers that share each batch. Under torchrun or srun, the ranks divide them");
  OtherKeys ofClusters =
      withoutEffect({"mgmt_address", "mgmt_namespace", "credentials_path", "mount_dirs", "python_paths", "cbcore_image",
                     "job_labels", "job_priority", "job_time_sec", "disable_version_check", "num_workers_per_csx",
                     "max_wgt_servers", "max_act_per_csx"});
};

struct BackendConfig : Config {
  using Config::Config;
  std::optional<std::string> device =
      field("backend_type", deviceType(), kUnset, "The simulated wafer, or eager libtorch. It overrides `device`");
  bool validatesOnly =
      field("validate_only", types::boolean(), false, "Checks the config, traces and verifies the graph");
  bool compilesOnly = field("compile_only", types::boolean(), false, "Runs all passes, but allocates no weights");
  std::optional<std::string> compileDir =
      field("compile_dir", types::folder(), kUnset,
            "Where executables are saved and reused; by default `compile` in `model_dir`");
  std::optional<std::string> wafer =
      field("wafer", types::path(), kUnset, "`wse3` (the default), `wse2`, `wse1` or a wafer file");
  std::optional<GridSize> grid =
      field("grid", gridSizeType(), kUnset, "The rectangle of PEs; by default the smallest within 1% of the fastest");
  std::optional<GridSize> block =
      field("block", gridSizeType(), kUnset,
            "PEs whose tiles the host joins, by default all; `1x1` runs each PE on its planned SRAM");
  std::optional<int64_t> threads =
      field("threads", types::integer(1, EngineOptions::kMostThreads), kUnset, "Host threads; by default all cores");
  std::string engine =
      field("engine", types::oneOf({"fast", "cycle"}), "fast", "Estimates simulated time, or counts it");
  std::string strategy = field("execution_strategy", types::oneOf({"weight_streaming", "pipeline", "auto"}),
                               "weight_streaming", "One layer at a time, all layers at once, or whichever is faster");
  std::optional<int64_t> stages =
      field("stages", types::integer(1), kUnset, "The rectangles of a pipeline; by default the fastest number");
  bool dumpsIr = field("dump_ir", types::boolean(), false, "Writes the IR after each pass");
  bool verifiesPe =
      field("verify_pe", types::boolean(), false, "Lowers to each PE's code and routes, and verifies them");
  ClusterConfig cluster = section<ClusterConfig>("cluster_config", "The systems to run on");
  OtherKeys flags = withoutEffect(idleFlags());
  OtherKeys bareFlag = withoutEffect({"implicit_cast_cb16_to_fp32"});

  Goal goal() const;

 protected:
  void check() override;
};

struct PrecisionConfig : Config {
  using Config::Config;
  bool isEnabled = field("enabled", types::boolean(), Derived{place().isMap(), "true if this section is there"},
                         "Products and activations have 16 bits. Clipping applies either way");
  std::string halfType =
      field("fp16_type", types::oneOf({"bfloat16", "float16", "cbfloat16"}), "bfloat16", "That type");
  int64_t optLevel = field("precision_opt_level", types::integer(0, 2), 1,
                           "2, or 1 with cbfloat16, leaves attention's softmax and the residual stream in 16 bits");
  std::optional<double> lossScale =
      field("loss_scaling_factor", lossScaleType(), 1.0, "Multiplies the loss in float16 and cbfloat16");
  std::optional<double> initialLossScale = field("initial_loss_scale", types::positive(), kUnset,
                                                 "For a dynamic scale; by default 2^15, and 2^31 for cbfloat16");
  std::optional<double> highestLossScale = field("max_loss_scale", types::positive(), kUnset, "Likewise");
  double lowestLossScale =
      field("min_loss_scale", types::positive(), DynamicLossScale().lowest, "An overflow at this scale stops the run");
  int64_t stepsPerIncrease = field("steps_per_increase", types::integer(), DynamicLossScale().stepsPerIncrease,
                                   "The scale doubles after more good steps than this");
  std::optional<bool> logsLossScale =
      field("log_loss_scale", types::boolean(), kUnset, "By default, a dynamic scale is logged");
  std::optional<double> maxGradientNorm =
      field("max_gradient_norm", types::positive(), kUnset, "Clips the norm of all gradients together");
  std::optional<double> maxGradientValue = field("max_gradient_value", types::positive(), kUnset, "Or each element");

  Precision precision() const;

 protected:
  void check() override;
};

struct LoopConfig : Config {
  using Config::Config;
  std::optional<int64_t> maxSteps = field("max_steps", types::integer(), kUnset, "The global step at which to stop");
  std::optional<int64_t> numSteps =
      field("num_steps", types::integer(), kUnset, "Further steps, after any checkpoint's");
  std::optional<int64_t> numEpochs =
      field("num_epochs", types::integer(), kUnset, "Further epochs. With no limit at all, one is run");
  std::optional<int64_t> stepsPerEpoch =
      field("steps_per_epoch", types::integer(), kUnset, "The batches of an epoch; by default all");
  std::variant<int64_t, double> evalFrequency =
      field("eval_frequency", frequencyType(), 1.0,
            "Steps between validations, or with a point a share of the run. 0 or null is never");
  std::optional<int64_t> evalSteps =
      field("eval_steps", types::integer(), kUnset, "The batches of a validation; by default one pass");
  int64_t gradAccumSteps = field("grad_accum_steps", types::integer(), 1, "The batches of a step");

  TrainingLoop loop() const;

 protected:
  void check() override;
};

struct CheckpointConfig : Config {
  using Config::Config;
  int64_t steps =
      field("steps", types::integer(0).orNull(0), 0, "Saves every so many steps, and at the end. 0 is never");
  bool autoloads = field("autoload_last_checkpoint", types::boolean(), true, "Resumes from the newest checkpoint");
  bool isLenient = field("disable_strict_checkpoint_loading", types::boolean(), false,
                         "Loads what fits, also from another model or other data");
  bool savesInitial = field("save_initial_checkpoint", types::boolean(), false, "Saves before the first step");
  std::optional<std::string> root =
      field("checkpoint_root", types::folder(), kUnset, "Where checkpoints go; by default `model_dir`");
  std::string name = field("checkpoint_name", types::text(), Checkpointing().name, "Their name");
  bool hasStrictVersion =
      field("strict_version", types::boolean(), true, "Refuses a checkpoint of another Model Zoo release");
  bool restoresSettings = field("restore_settings", types::boolean(), true,
                                "A checkpoint's seed, optimizer and scheduler settings replace the config's");

  Checkpointing checkpointing() const;

 protected:
  void check() override;
};

struct LoggingConfig : Config {
  using Config::Config;
  int64_t logSteps = field("log_steps", types::integer(), 1, "Logs every so many steps");
  std::optional<std::string> level = field("log_level", types::oneOf({"DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL"}),
                                           kUnset, "Leaves out lines below this; by default `INFO`");

  OtherKeys ofClusters = withoutEffect({"wsc_log_level", "enable_act_frequency"});

  Logging logging() const;

 protected:
  void check() override;
};

struct RestartConfig : Config {
  using Config::Config;
  OtherKeys ofClusters = withoutEffect({"max_num_restarts"});
};

struct TrainerConfig : Config {
  using Config::Config;
  // First, so that its level holds for the notices about the others.
  LoggingConfig logging = section<LoggingConfig>("logging", "What is logged");
  std::string device = field("device", deviceType(), "CSX", "The simulated wafer, or eager libtorch");
  BackendConfig backend = section<BackendConfig>("backend", "How the step is compiled and run");
  std::string modelDir =
      field("model_dir", types::folder(), "model_dir", "For logs, checkpoints and reports. Using one again resumes");
  std::optional<int64_t> seed = field("seed", types::integer(0, std::numeric_limits<int64_t>::max()), kUnset,
                                      "For the first weights, dropout and masks, but not the order of the data");
  std::optional<Registry<OptimizerConfig>::Choice> optimizer =
      field("optimizer", optimizerRegistry().named(), kUnset, "Needed to train");
  std::optional<std::vector<Scheduler>> schedulers =
      field("schedulers", types::listOf(schedulerType()), kUnset, "They set the learning rate or the weight decay");
  PrecisionConfig precision = section<PrecisionConfig>("precision", "Mixed precision and clipping");
  std::optional<std::vector<SparsityConfig>> sparsity =
      field("sparsity", sparsityType(), kUnset, "Masks on the weights");
  LoopConfig loop = section<LoopConfig>("loop", "How long to train, and when to validate");
  CheckpointConfig checkpoint = section<CheckpointConfig>("checkpoint", "Saving and resuming");
  CallbackChoices callbacks = field("callbacks", types::listOf(callbackType()), CallbackChoices(),
                                    "Beside the default ones, which `Name: null` turns off");
  CallbackChoices loggers =
      field("loggers", types::listOf(loggerRegistry().named(/*nullTurnsOff=*/true)), CallbackChoices(), "Likewise");
  RestartConfig restart = section<RestartConfig>("autorestart", "For Cerebras's clusters");

  DeviceKind deviceKind() const { return backend.device.value_or(device) == "CSX" ? DeviceKind::Csx : DeviceKind::Cpu; }
  bool isSparse() const { return sparsity && !sparsity->empty(); }
  /// All but the model. Without `trains` the optimizer and the schedulers are left out.
  TrainerOptions options(const CallbackContext& context, bool trains) const;

 protected:
  void check() override;

 private:
  void requireKnownTags();
  void noteSettingsThatSchedulersReplace() const;
};

/// Adds the choices that these keys refer to, to a JSON Schema's `definitions`.
void defineTrainerChoices(Settings& definitions);

/// The keys of `trainer.init`, less those in which the ranks of a run may differ.
Settings withoutKeysOfHost(Settings init);

}  // namespace waferloom
