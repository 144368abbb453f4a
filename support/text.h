// Numbers and names as they appear in messages.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace waferloom {

/// 44976 -> "44,976".
std::string withCommas(int64_t number);
/// 1536 -> "1.5 KiB".
std::string formatBytes(double bytes);
/// 0.0123 -> "12.3 ms".
std::string formatSeconds(double seconds);
/// For a guess: 12.3 -> "13 s", 4000 -> "67 min".
std::string formatRoughly(double seconds);

/// The local time, as "20260131_235959".
std::string timeStamp();

std::string lowerCase(std::string_view text);
std::string_view trimmed(std::string_view text);

/// The whole of `text` as a number, in any locale.
std::optional<int64_t> parseInteger(std::string_view text);
std::optional<double> parseNumber(std::string_view text);

/// As a shell matches names, with `*`, `?` and `[...]`.
bool matchesGlob(const std::string& glob, const std::string& name);
/// For text from a file: control characters, which are commands to a terminal, become '?'.
std::string printable(std::string text);

/// As text in HTML or SVG, or as the value of an attribute. Control characters become spaces.
std::string escapedMarkup(std::string_view text);
/// As a cell of CSV: quoted where it must be, and never read as a formula by a spreadsheet.
std::string csvText(std::string text);

/// "a, b, c and 2 more", printable.
std::string firstFew(const std::vector<std::string>& names);

/// The fewest insertions, deletions and replacements of bytes that turn one into the other.
size_t editDistance(std::string_view from, std::string_view to);
/// The candidate that `name` is most likely a misspelling of, if any is close.
std::optional<std::string> nearestName(std::string_view name, const std::vector<std::string>& candidates);

}  // namespace waferloom
