// What a compile found out, as the JSON that docs/reports.md describes and as a few lines for the terminal.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "ir/program/executable.h"
#include "ir/program/wafer.h"
#include "support/error.h"

namespace waferloom {

/// What a report says about a step beyond its executable.
struct StepShape {
  int64_t batchSize = 1;
  /// How often the program on the wafer runs for each run of those beside it.
  int64_t batches = 1;
  std::string precision = "float32";

  int64_t samples() const { return batchSize * batches; }
};

/// All named tensors in external memory, and the temporaries there at their peak.
double externalBytes(const Executable& executable);

nlohmann::ordered_json makeReport(const Executable& executable, const Wafer& wafer, const StepShape& shape);
nlohmann::ordered_json makeMisfitReport(const Error& misfit, const Wafer& wafer, const StepShape& shape);

/// For a report that fits.
std::vector<std::string> summarize(const nlohmann::ordered_json& report);

}  // namespace waferloom
