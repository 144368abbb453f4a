// The keys under `trainer:`, and the schema of a whole file.
#pragma once

#include "trainer/trainer_config.h"
#include "zoo/data/data_config.h"
#include "zoo/models/model_config.h"

namespace waferloom::zoo {

using LoaderChoice = Registry<DataConfig>::Choice;
using LoaderChoices = std::vector<LoaderChoice>;
using CheckpointPaths = std::vector<CheckpointPath>;

Type<Registry<ModelConfig>::Choice> modelType();
Type<LoaderChoice> loaderType();
/// For `ckpt_path`.
Type<CheckpointPaths> oneCheckpointType();

struct InitConfig : TrainerConfig {
  using TrainerConfig::TrainerConfig;
  Registry<ModelConfig>::Choice model = field("model", modelType(), kRequired, "Its `name`, and that model's keys");
  OtherKeys overIndented = belongingTo("`trainer`, beside `init`", {"fit", "validate", "validate_all"});
};

struct FitConfig : Config {
  using Config::Config;
  LoaderChoice training = field("train_dataloader", loaderType(), kRequired, "The data to train on");
  LoaderChoices validation =
      field("val_dataloader", types::listOf(loaderType()), LoaderChoices(), "The data to validate on");
  CheckpointPaths checkpoints =
      field("ckpt_path", oneCheckpointType(), Derived<CheckpointPaths>{{Autoload()}, "the newest"},
            "The checkpoint to start from. Null loads none");
};

struct ValidateConfig : Config {
  using Config::Config;
  LoaderChoices validation = field("val_dataloader", types::listOf(loaderType()), kRequired,
                                   "The data to validate on; `validate_all` takes several");
  CheckpointPaths checkpoints =
      field("ckpt_path", oneCheckpointType(), Derived<CheckpointPaths>{{Autoload()}, "the newest"},
            "The checkpoint to validate. Null loads none");

 protected:
  void check() override {
    require(validation.size() == 1, {"val_dataloader"}, "must be one loader; validate_all takes several");
  }
};

struct ValidateAllConfig : Config {
  using Config::Config;
  LoaderChoices validation =
      field("val_dataloaders", types::listOf(loaderType()), kRequired, "The data to validate on");
  CheckpointPaths checkpoints =
      field("ckpt_paths", checkpointPathsType(), Derived<CheckpointPaths>{{Autoload()}, "all in `model_dir`"},
            "The checkpoints to validate; a name may be a glob");
};

struct PhaseConfig : Config {
  explicit PhaseConfig(const Source& source = {});
  InitConfig init = field("init", types::section<InitConfig>(), kRequired, "The model, and how it is trained");
  std::optional<FitConfig> fit = field("fit", types::section<FitConfig>(), kUnset, "For `waferloom fit`");
  std::optional<ValidateConfig> validate =
      field("validate", types::section<ValidateConfig>(), kUnset, "For `waferloom validate`");
  std::optional<ValidateAllConfig> validateAll =
      field("validate_all", types::section<ValidateAllConfig>(), kUnset, "For `waferloom validate_all`");

  /// Those of every section.
  LoaderChoices loaders() const;

 protected:
  void check() override;
};

/// A JSON Schema (draft 7) of a file in the `trainer:` layout, with all that is registered by now.
Settings configSchema();
/// The same, as Markdown.
std::string configReference();

}  // namespace waferloom::zoo
