#pragma once

#include <filesystem>
#include <optional>

namespace waferloom {

/// `share/waferloom` of the build, the wheel or the installation that this code runs from. It holds the examples, the
/// wafers and the demo's text. A program that has linked the libraries elsewhere has none.
std::optional<std::filesystem::path> shippedFolder();

}  // namespace waferloom
