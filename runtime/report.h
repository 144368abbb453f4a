// What a compile found out, as the JSON that docs/reports.md describes and as a few lines for the terminal.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "ir/program/executable.h"
#include "ir/program/wafer.h"
#include "support/error.h"

namespace waferloom {

/// The entry point that runs once, and so is no part of a step.
inline constexpr std::string_view kInitProgram = "init";

/// The bytes of all named tensors in external memory.
double externalBytes(const Executable& executable);

nlohmann::ordered_json makeReport(const Executable& executable, const Wafer& wafer, int64_t batchSize);
nlohmann::ordered_json makeMisfitReport(const Error& misfit, const Wafer& wafer, int64_t batchSize);

/// For a report that fits.
std::vector<std::string> summarize(const nlohmann::ordered_json& report);

}  // namespace waferloom
