// The saved form of an executable: CBOR, with a format name, a version and a checksum around the programs.
#pragma once

#include <filesystem>

#include "ir/program/executable.h"

namespace waferloom {

std::string encodeExecutable(const Executable& executable);
void saveExecutable(const Executable& executable, const std::filesystem::path& path);

/// A file that is damaged, of another version or does not verify is invalid input.
Executable decodeExecutable(std::string_view bytes, const std::string& fileName);
Executable loadExecutable(const std::filesystem::path& path);

}  // namespace waferloom
