// The report's `pipeline`: the floor plan, each stage's rates, the bottleneck and the bubble.
#pragma once

#include "runtime/report/json.h"
#include "runtime/report/step_estimate.h"

namespace waferloom {

/// Null under weight streaming.
Json describePipeline(const Program& program, const Estimate& estimate, const Wafer& wafer, const StepShape& shape);

}  // namespace waferloom
