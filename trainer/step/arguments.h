// The arguments of optimizers and schedulers: fields that a rule lists as data, and reads back by name. They are
// checked alike whether they come from a config, from C++ or from a checkpoint.
#pragma once

#include <variant>

#include "trainer/config/registry.h"

namespace waferloom {

struct Argument {
  using Fallback = std::variant<Required, Unset, double, int>;

  std::string name;
  Type<Settings> type;
  /// Absent if the argument is required.
  std::optional<Settings> fallback;
  /// By default, what the name means in all of Model Zoo's rules.
  std::string doc = usualMeaningOf(name);

  static Argument number(std::string name, Fallback fallback, Bounds bounds = Bounds::nonNegative());
  /// A whole number from 1.
  static Argument count(std::string name, Fallback fallback);
  static Argument flag(std::string name, bool fallback);
  static Argument pair(std::string name, std::array<double, 2> fallback, Bounds first, Bounds second);
  /// The first choice is the default.
  static Argument choice(std::string name, const std::vector<std::string>& choices);
  /// Valid with other values, but implemented for only this one.
  static Argument fixed(std::string name, const Settings& value);

  static std::string usualMeaningOf(const std::string& name);
};

class ArgumentsConfig : public Config {
 public:
  using Config::Config;

 protected:
  /// Null if it is unset.
  Settings argument(const Argument& declared);
};

}  // namespace waferloom
