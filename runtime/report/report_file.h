// A report on disk, with the page beside it.
#pragma once

#include <filesystem>
#include <functional>
#include <nlohmann/json_fwd.hpp>

namespace waferloom {

/// `MODEL_DIR/report/GRAPH.json`.
std::filesystem::path reportPathOf(const std::filesystem::path& modelDir, const std::string& graph);

/// Also writes the page of its folder again.
void saveReport(const nlohmann::ordered_json& report, const std::filesystem::path& path);

/// Refuses a file that is cut short, is no report, or has a later version.
nlohmann::ordered_json loadReport(const std::filesystem::path& path);

/// Adds what a run has found out. A report that is gone or damaged costs the run only a warning.
void amendReport(const std::filesystem::path& path, const std::function<void(nlohmann::ordered_json&)>& amend);

}  // namespace waferloom
