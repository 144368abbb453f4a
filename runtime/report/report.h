// What a compile found out, as the JSON that docs/report-format.md describes.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "ir/program/executable.h"
#include "ir/program/wafer.h"
#include "runtime/report/step_estimate.h"
#include "support/error.h"

namespace waferloom {

inline constexpr int kReportVersion = 1;

nlohmann::ordered_json makeReport(const Executable& executable, const Wafer& wafer, const StepShape& shape);
/// For a compile that ended in `error`. If SRAM overflowed, it shows the plan that came nearest.
nlohmann::ordered_json makeFailureReport(const std::exception& error, const Wafer& wafer, const StepShape& shape,
                                         Strategy strategy);

}  // namespace waferloom
