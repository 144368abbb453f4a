// What a compile found out, as the JSON that docs/reports.md describes .
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "ir/program/executable.h"
#include "ir/program/wafer.h"
#include "runtime/step_estimate.h"
#include "support/error.h"

namespace waferloom {

/// All named tensors in external memory, and the temporaries there at their peak.
double externalBytes(const Executable& executable);

nlohmann::ordered_json makeReport(const Executable& executable, const Wafer& wafer, const StepShape& shape);
nlohmann::ordered_json makeMisfitReport(const Error& misfit, const Wafer& wafer, const StepShape& shape);

}  // namespace waferloom
