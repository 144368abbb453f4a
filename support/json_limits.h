// Looks at JSON from a file before it is parsed. The parser's own hook for this takes quadratic time.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace waferloom {

struct JsonLimits {
  /// Copying or printing a value takes stack for each level.
  int64_t depth = 128;
  int64_t values = int64_t{1} << 24;
  /// An object that keeps its order searches all its keys for each new one.
  int64_t keysPerObject = int64_t{1} << 16;
};

/// Such as "is nested too deeply: more than 128 levels", if the text goes beyond a limit.
std::optional<std::string> excessOf(std::string_view json, const JsonLimits& limits = {});

}  // namespace waferloom
