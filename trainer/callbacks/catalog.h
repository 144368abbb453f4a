// The built-in callbacks and loggers, by the names that a config has for them. docs/trainer.md lists them.
#pragma once

#include <map>

#include "trainer/callbacks/checkpoints.h"
#include "trainer/callbacks/loggers.h"
#include "trainer/callbacks/monitors.h"
#include "trainer/callbacks/profilers.h"

namespace waferloom {

/// Those that a config file has unless it turns them off.
Callbacks defaultCallbacks();
Loggers defaultLoggers();

/// Reads a callback's arguments. It may return null, if they ask for nothing.
using CallbackReader = std::function<std::shared_ptr<Callback>(YamlMap& arguments)>;

struct CallbackContext {
  /// The whole config, for checkpoints to record.
  Settings params;
  /// Of the loaders in use, against which the flag for micro-batches is checked.
  std::vector<int64_t> trainingBatchSizes;
  std::vector<int64_t> validationBatchSizes;
  /// Beside the built-in ones.
  std::map<std::string, CallbackReader> readers;
};

struct TrainerOptions;

/// Reads `callbacks` and `loggers` of `trainer.init`: lists of `{Name: arguments}`, where null turns one off.
void readCallbacks(YamlMap& init, const CallbackContext& context, TrainerOptions& options);

}  // namespace waferloom
