// The report's page: the files of runtime/report/page/ and the reports themselves, in one file that needs no network.
#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <vector>

namespace waferloom {

/// The reports in a folder, that of training first.
std::vector<std::filesystem::path> reportsIn(const std::filesystem::path& folder);

/// Writes `index.html`, which shows them all, and returns its path. Here and below, a file that is no page of ours is
/// never replaced.
std::filesystem::path writePage(const std::filesystem::path& folder);
/// Likewise, unless the one that is there is as new as they are.
std::filesystem::path refreshPage(const std::filesystem::path& folder);

/// Writes `diff.html` beside `report`, which shows both and how they differ.
std::filesystem::path writeComparisonPage(const std::filesystem::path& baseline, const std::filesystem::path& report,
                                          const nlohmann::ordered_json& comparison);

}  // namespace waferloom
