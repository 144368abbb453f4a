// Model Zoo's older layout, with `runconfig` at the top, in terms of the `trainer:` one. As in Model Zoo, a flag is a
// key of `runconfig`, and takes the same way.
#pragma once

#include "zoo/run_config.h"

namespace waferloom::zoo {

bool isLegacyLayout(const YamlValue& file);

/// Also from the spellings of the 1.x releases. It goes on after a mistake. Of the flags it needs only `model`.
YamlValue toTrainerLayout(const YamlValue& file, const YamlValue::Entries& flags, Mode mode, Mistakes& mistakes);

/// `runconfig.mode`, if the config has it.
std::optional<YamlValue> findLegacyMode(const YamlValue& file);
/// The values of that, and of `--mode`.
const Keys& runModes();

/// The keys of `runconfig`, and those of `optimizer` that are no arguments of an optimizer.
Keys legacyRunKeys();
Keys legacyOptimizerKeys();

/// A config in the `trainer:` layout, with the setting that `runconfig` calls `key` changed to `value`.
YamlValue withRunSetting(const YamlValue& root, const std::string& key, const YamlValue& value, Mode mode);

}  // namespace waferloom::zoo
