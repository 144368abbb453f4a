#include "support/json_limits.h"

#include <fmt/format.h>

#include <vector>

#include "support/text.h"

namespace waferloom {

std::optional<std::string> excessOf(std::string_view json, const JsonLimits& limits) {
  std::vector<int64_t> keysOfOpen;
  int64_t values = 0;
  bool isInString = false;
  for (size_t i = 0; i < json.size(); ++i) {
    const char letter = json[i];
    if (letter == '\\') ++i;
    if (letter == '"') isInString = !isInString;
    if (isInString) continue;
    if (letter == '[' || letter == '{') keysOfOpen.push_back(0);
    if (keysOfOpen.empty()) continue;
    if (std::ssize(keysOfOpen) > limits.depth)
      return fmt::format("is nested too deeply: more than {} levels", limits.depth);
    values += letter == ',' || letter == '[' || letter == '{' ? 1 : 0;
    if (values > limits.values) return fmt::format("has more than {} values", withCommas(limits.values));
    keysOfOpen.back() += letter == ':' ? 1 : 0;
    if (keysOfOpen.back() > limits.keysPerObject)
      return fmt::format("has an object of more than {} keys", withCommas(limits.keysPerObject));
    if (letter == ']' || letter == '}') keysOfOpen.pop_back();
  }
  return std::nullopt;
}

}  // namespace waferloom
