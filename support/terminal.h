// What only a terminal gets. Pipes and files get plain lines.
#pragma once

#include <cstdio>
#include <string>
#include <string_view>

namespace waferloom {

/// 0 unless `stream` is a terminal that can redraw a line.
size_t terminalColumns(std::FILE* stream);

/// By their codes.
enum class Ink : unsigned char { Red = 31, Yellow = 33 };

/// In colour if it goes to a terminal, and the variable NO_COLOR is not set.
std::string inked(std::string_view text, Ink ink, std::FILE* stream);

}  // namespace waferloom
