// Model Zoo's schedules, as formulas on tensors, so that they are traced into the step like any other arithmetic.
#pragma once

#include <ATen/core/Tensor.h>

#include "trainer/step/arguments.h"

namespace waferloom {

/// Its arguments have the names that they have for the learning rate.
struct SchedulerRule {
  /// Without "LR" or "WD".
  std::string stem;
  std::vector<Argument> arguments;
  /// From the number of updates already done to the value for the next. Both are float32 scalars.
  std::function<at::Tensor(const Settings& settings, const at::Tensor& step)> value;
};

/// Those that hold no other scheduler.
const std::vector<SchedulerRule>& schedulerRules();

Type<Settings> milestonesType();

}  // namespace waferloom
