// The arguments of optimizers and schedulers. Each is declared once, and is checked alike whether it comes from a
// config, from C++ or from a checkpoint.
#pragma once

#include <functional>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "support/yaml.h"

namespace waferloom {

struct Argument {
  std::string name;
  /// Absent if the argument is required.
  std::optional<Settings> fallback;
  std::function<Settings(const YamlValue&)> read;

  static Argument number(std::string name, std::optional<Settings> fallback, Bounds bounds = Bounds::nonNegative());
  /// A whole number from 1.
  static Argument count(std::string name, std::optional<Settings> fallback);
  static Argument flag(std::string name, bool fallback);
  static Argument pair(std::string name, std::array<double, 2> fallback, Bounds first, Bounds second);
  /// The first choice is the default.
  static Argument choice(std::string name, const std::vector<std::string>& choices);
  /// Valid with other values, but implemented for only this one.
  static Argument fixed(std::string name, const Settings& value);
};

inline constexpr std::nullopt_t kRequired = std::nullopt;

/// Every argument, given or not.
Settings readArguments(YamlMap& given, const std::vector<Argument>& arguments);

}  // namespace waferloom
