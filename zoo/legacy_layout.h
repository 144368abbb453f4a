// Model Zoo's older layout, with `runconfig` at the top, in terms of the `trainer:` one. As in Model Zoo, a flag is a
// key of `runconfig`, and takes the same way.
#pragma once

#include "zoo/run_config.h"

namespace waferloom::zoo {

/// A config in the `trainer:` layout is returned as it is.
YamlValue toTrainerLayout(const YamlValue& root, Mode mode);

/// `runconfig.mode`, if the config has it.
std::optional<YamlValue> findLegacyMode(const YamlValue& root);

/// A config in the `trainer:` layout, with the setting that `runconfig` calls `key` changed to `value`.
YamlValue withRunSetting(const YamlValue& root, const std::string& key, const YamlValue& value, Mode mode);

}  // namespace waferloom::zoo
