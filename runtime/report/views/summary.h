#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

namespace waferloom {

/// A few lines for the terminal, from a report that fits.
std::vector<std::string> summarize(const nlohmann::ordered_json& report);

/// How it is split, and shared among systems.
std::string describeBatch(const nlohmann::ordered_json& report);

/// One row of `advice`, with its setting.
std::string describeAdvice(const nlohmann::ordered_json& advice);

/// The micro-batch sizes that were tried, from any report.
std::vector<std::string> tabulateTrials(const nlohmann::ordered_json& report);

}  // namespace waferloom
