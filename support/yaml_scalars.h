// What a scalar without quotes means to YAML 1.1, which Python's tools read. yaml-cpp leaves every scalar as text.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace waferloom {

/// true, yes and on, and their opposites.
std::optional<bool> parseYamlBoolean(std::string_view text);

/// Also in the bases 2 (0b11), 8 (017), 16 (0xF) and 60 (1:30), and with underscores.
std::optional<int64_t> parseYamlInteger(std::string_view text);

/// Any such integer, or a decimal number. That includes 1e-4, which is text to YAML 1.1, but a number to Model Zoo.
std::optional<double> parseYamlNumber(std::string_view text);

}  // namespace waferloom
