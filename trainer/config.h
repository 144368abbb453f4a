// The sections of a Model Zoo config that concern the trainer. docs/configuration.md lists the keys.
#pragma once

#include <map>

#include "support/yaml.h"
#include "trainer/trainer.h"

namespace waferloom {

/// Values from the command line, by the key that each overrides.
using Overrides = std::map<std::string, YamlValue>;

// Each takes `trainer.init` and reads its own keys of it.
BackendOptions readBackendOptions(YamlMap& init, const Overrides& overrides);
TrainingLoop readTrainingLoop(YamlMap& init, const Overrides& overrides);
/// All but the model, which the caller adds.
Recipe readRecipe(YamlMap& init);
/// Refuses what this trainer cannot do, rather than run without it.
void refuseMissingFeatures(YamlMap& init);

}  // namespace waferloom
