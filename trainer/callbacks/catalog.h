// The callbacks and loggers that a config can name, each with its config class.
#pragma once

#include "trainer/callbacks/checkpoints.h"
#include "trainer/callbacks/loggers.h"
#include "trainer/callbacks/monitors.h"
#include "trainer/callbacks/profilers.h"
#include "trainer/config/registry.h"
#include "trainer/step/backend_options.h"

namespace waferloom {

/// What a model that continues text takes.
struct TextShape {
  int64_t length = 0;
  int64_t vocabSize = 0;
};

/// What a callback may need to know of the rest of the run.
struct CallbackContext {
  /// The whole config, for checkpoints to record.
  Settings params;
  std::optional<TextShape> text;
  bool isSparse = false;
};

struct CallbackConfig : Config {
  using Config::Config;
  /// Null if the arguments ask for nothing.
  virtual std::shared_ptr<Callback> build(const CallbackContext& context) const = 0;
  /// For those that set flags. The ones for all steps have their turn first.
  virtual void setFlags(BackendOptions& /*options*/, bool /*areForAllSteps*/) const {}
};

/// Add your own with `callbackRegistry().add<MyConfig>({"MyCallback"}, "What it does")`.
Registry<CallbackConfig>& callbackRegistry();
/// Its classes build a `Logger`.
Registry<CallbackConfig>& loggerRegistry();

using CallbackChoices = std::vector<Registry<CallbackConfig>::Choice>;
Type<Registry<CallbackConfig>::Choice> callbackType();

Callbacks buildChosen(const CallbackChoices& choices, const CallbackContext& context);
/// Those chosen, and then the defaults that are not mentioned.
Callbacks buildCallbacks(const CallbackChoices& choices, const CallbackContext& context);
Loggers buildLoggers(const CallbackChoices& choices);
bool isTurnedOff(const CallbackChoices& choices, const std::string& name);

/// Those that a config file has unless it turns them off.
inline Callbacks defaultCallbacks() { return buildCallbacks({}, {}); }
inline Loggers defaultLoggers() { return buildLoggers({}); }

}  // namespace waferloom
