// Learning-rate schedules, as formulas on tensors, so that they are traced into the step like any other arithmetic.
#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <optional>

#include "support/yaml.h"

namespace waferloom {

struct Schedule {
  /// From the number of updates already done to the rate of the next one. Both are float32 scalars.
  std::function<at::Tensor(const at::Tensor& step)> rate;
  /// How many steps it takes up in a sequence, if that is known.
  std::optional<int64_t> length;
};

Schedule constantSchedule(double rate);

/// From `{Name: arguments}`: ConstantLR, LinearLR, CosineDecayLR, CosineAnnealingLR or SequentialLR.
Schedule readSchedule(const YamlValue& config);

}  // namespace waferloom
