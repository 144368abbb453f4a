// How one report differs from another. The terminal and the page show the same comparison.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

namespace waferloom {

/// `figures`, as text with their relative change, and `modules`, from the greatest change in time.
nlohmann::ordered_json compareReports(const nlohmann::ordered_json& baseline, const nlohmann::ordered_json& report);

std::vector<std::string> tabulateComparison(const nlohmann::ordered_json& comparison);

}  // namespace waferloom
