// Each of our file readers as a function of bytes, for the fuzzer and for the tests of what it has found.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>

namespace waferloom::testing {

/// Writes the bytes to a file in `folder`, and reads all of it. It may throw `Error`, and nothing else.
using Reader = std::function<void(std::string_view bytes, const std::filesystem::path& folder)>;

const std::map<std::string, Reader>& readers();

}  // namespace waferloom::testing
