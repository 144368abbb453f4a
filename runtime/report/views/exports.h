// A report in the formats of other tools.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

namespace waferloom {

/// The floor plan, as a figure.
std::string toSvg(const nlohmann::ordered_json& report, const std::string& graph);
/// The timeline, in the Trace Event format that Perfetto opens.
std::string toPerfetto(const nlohmann::ordered_json& report, const std::string& graph);
/// The table of modules, from the costliest.
std::string toModuleCsv(const nlohmann::ordered_json& report);

}  // namespace waferloom
