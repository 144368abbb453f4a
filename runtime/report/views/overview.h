#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

namespace waferloom {

/// The lines of `waferloom report`: the verdict, advice, the costliest modules, the fullest memory and a floor plan.
std::vector<std::string> overviewOf(const nlohmann::ordered_json& report, const std::string& graph);

}  // namespace waferloom
