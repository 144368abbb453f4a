#pragma once

#include "runtime/report/json.h"
#include "runtime/report/step_estimate.h"

namespace waferloom {

/// The report's `advice`: settings that the cost model has priced and found faster, from the greatest gain.
Json advise(const Executable& executable, const Wafer& wafer, const StepShape& shape, const StepEstimate& step);

/// For a model that does not fit.
Json adviceToFit(const std::string& remedy);

}  // namespace waferloom
