#include "support/yaml_scalars.h"

#include <charconv>
#include <string>

#include "support/text.h"

namespace waferloom {
namespace {

std::optional<int64_t> parseDigits(std::string_view text, int base) {
  std::string digits(text);
  std::erase(digits, '_');
  int64_t value = 0;
  const char* end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, value, base);
  return error == std::errc() && stop == end && !digits.starts_with('-') ? std::optional(value) : std::nullopt;
}

std::optional<int64_t> parseMagnitude(std::string_view text) {
  constexpr int64_t kSixty = 60;
  if (text.starts_with("0x")) return parseDigits(text.substr(2), 16);
  if (text.starts_with("0b")) return parseDigits(text.substr(2), 2);
  if (text.starts_with('0') && parseDigits(text, 8)) return parseDigits(text, 8);
  if (text.starts_with('_')) return std::nullopt;
  int64_t total = 0;
  for (bool isFirst = true;; isFirst = false) {
    const size_t colon = text.find(':');
    const std::optional<int64_t> part = parseDigits(text.substr(0, colon), 10);
    if (!part || (!isFirst && *part >= kSixty) || __builtin_mul_overflow(total, kSixty, &total) ||
        __builtin_add_overflow(total, *part, &total))
      return std::nullopt;
    if (colon == std::string_view::npos) return total;
    text.remove_prefix(colon + 1);
  }
}

}  // namespace

std::optional<bool> parseYamlBoolean(std::string_view text) {
  const std::string word = lowerCase(text);
  if (word == "true" || word == "yes" || word == "on") return true;
  if (word == "false" || word == "no" || word == "off") return false;
  return std::nullopt;
}

std::optional<int64_t> parseYamlInteger(std::string_view text) {
  const bool isNegative = text.starts_with('-');
  const std::optional<int64_t> magnitude = parseMagnitude(text.substr(isNegative || text.starts_with('+') ? 1 : 0));
  if (!magnitude) return parseInteger(text);
  return isNegative ? -*magnitude : *magnitude;
}

std::optional<double> parseYamlNumber(std::string_view text) {
  const std::optional<int64_t> whole = parseYamlInteger(text);
  return whole ? static_cast<double>(*whole) : parseNumber(text);
}

}  // namespace waferloom
