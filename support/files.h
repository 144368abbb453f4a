#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace waferloom {

/// The file's bytes. A file that cannot be read is invalid input.
std::string readFile(const std::filesystem::path& path);

/// Creates missing folders and replaces the file in one step, so that readers never see half of it. A link or a device
/// is written through.
void writeFile(const std::filesystem::path& path, std::string_view contents);

}  // namespace waferloom
