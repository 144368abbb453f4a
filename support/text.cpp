#include "support/text.h"

#include <fmt/chrono.h>
#include <fmt/ranges.h>
#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <numeric>
#include <span>
#include <utility>

namespace waferloom {
namespace {

template <typename Number>
std::optional<Number> parseWhole(std::string_view text) {
  std::string digits(trimmed(text));
  if (digits.starts_with('_')) return std::nullopt;
  std::erase(digits, '_');
  if (digits.starts_with('+') && !digits.starts_with("+-")) digits.erase(0, 1);
  Number number{};
  const char* end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, number);
  if (error != std::errc() || stop != end) return std::nullopt;
  return number;
}

}  // namespace

std::string withCommas(int64_t number) { return fmt::format("{}", fmt::group_digits(number)); }

std::string formatBytes(double bytes) {
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB", "PiB"};
  if (bytes < 1024) return fmt::format("{:.0f} B", bytes);
  size_t unit = 0;
  for (; unit + 1 < kUnits.size() && bytes >= 1024 * 1024; ++unit) bytes /= 1024;
  return fmt::format("{:.1f} {}", bytes / 1024, kUnits[unit]);
}

std::string formatSeconds(double seconds) {
  if (seconds >= 1) return fmt::format("{:.2f} s", seconds);
  if (seconds >= 1e-3) return fmt::format("{:.2f} ms", seconds * 1e3);
  return fmt::format("{:.1f} us", seconds * 1e6);
}

std::string formatRoughly(double seconds) {
  constexpr double kMinute = 60;
  constexpr double kHour = 60 * kMinute;
  if (seconds < 2 * kMinute) return fmt::format("{:.0f} s", std::ceil(seconds));
  return seconds < 2 * kHour ? fmt::format("{:.0f} min", seconds / kMinute) : fmt::format("{:.0f} h", seconds / kHour);
}

std::string timeStamp() {
  const std::time_t now = std::time(nullptr);
  std::tm local = {};
  return fmt::format("{:%Y%m%d_%H%M%S}", *localtime_r(&now, &local));
}

std::string lowerCase(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower)
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  return lower;
}

std::string_view trimmed(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(" \t\r\n") - first + 1);
}

std::optional<int64_t> parseInteger(std::string_view text) { return parseWhole<int64_t>(text); }
std::optional<double> parseNumber(std::string_view text) { return parseWhole<double>(text); }

bool matchesGlob(const std::string& glob, const std::string& name) {
  return fnmatch(glob.c_str(), name.c_str(), FNM_NOESCAPE) == 0;
}

std::string printable(std::string text) {
  std::ranges::replace_if(text, [](unsigned char byte) { return byte < ' ' || byte == 0x7F; }, '?');
  return text;
}

std::string escapedMarkup(std::string_view text) {
  std::string result;
  for (const char letter : text) {
    if (letter == '<' || letter == '>' || letter == '&' || letter == '"') {
      result += fmt::format("&#{};", int{letter});
    } else {
      result += static_cast<unsigned char>(letter) < ' ' ? ' ' : letter;
    }
  }
  return result;
}

std::string csvText(std::string text) {
  if (!text.empty() && std::string_view("=+-@\t\r").find(text.front()) != std::string_view::npos) text.insert(0, "'");
  if (text.find_first_of(",\"\r\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char letter : text) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

std::string firstFew(const std::vector<std::string>& names) {
  constexpr size_t kShown = 3;
  const std::string shown = fmt::to_string(fmt::join(std::span(names).first(std::min(kShown, names.size())), ", "));
  return printable(names.size() > kShown ? fmt::format("{} and {} more", shown, names.size() - kShown) : shown);
}

size_t editDistance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replaced = diagonal + (letter == to[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

std::optional<std::string> nearestName(std::string_view name, const std::vector<std::string>& candidates) {
  std::optional<std::string> nearest;
  size_t shortest = name.size() / 3 + 2;
  for (const std::string& candidate : candidates) {
    if (name.size() >= candidate.size() + shortest) continue;
    const size_t distance = editDistance(lowerCase(name), lowerCase(candidate));
    if (distance < shortest) {
      shortest = distance;
      nearest = candidate;
    }
  }
  return nearest;
}

}  // namespace waferloom
