#pragma once

#include "trainer/config.h"

namespace waferloom::zoo {

/// A whole Model Zoo config, with its model and data looked up by name.
struct RunConfig {
  Recipe recipe;
  BackendOptions backend;
  TrainingLoop loop;
  std::vector<std::shared_ptr<Callback>> callbacks;
  DataLoader training;
  std::vector<DataLoader> validation;
};

/// Checks every key, and opens the data.
RunConfig readRunConfig(const YamlValue& root, const Overrides& overrides = {});

}  // namespace waferloom::zoo
