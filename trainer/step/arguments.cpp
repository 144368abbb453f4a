#include "trainer/step/arguments.h"

#include <fmt/format.h>

namespace waferloom {

Argument Argument::number(std::string name, std::optional<Settings> fallback, Bounds bounds) {
  return {std::move(name), std::move(fallback), [=](const YamlValue& value) { return value.number(bounds); }};
}

Argument Argument::count(std::string name, std::optional<Settings> fallback) {
  return {std::move(name), std::move(fallback), [](const YamlValue& value) { return value.integer(); }};
}

Argument Argument::flag(std::string name, bool fallback) {
  return {std::move(name), Settings(fallback), [](const YamlValue& value) { return value.boolean(); }};
}

Argument Argument::pair(std::string name, std::array<double, 2> fallback, Bounds first, Bounds second) {
  return {std::move(name), Settings(fallback), [=](const YamlValue& value) {
            const std::vector<YamlValue> items = value.items();
            if (items.size() != 2)
              value.invalid(fmt::format("expected two numbers, as in [{}, {}]", fallback[0], fallback[1]));
            return std::array{items[0].number(first), items[1].number(second)};
          }};
}

Argument Argument::choice(std::string name, const std::vector<std::string>& choices) {
  return {std::move(name), Settings(choices.front()), [=](const YamlValue& value) { return value.oneOf(choices); }};
}

Argument Argument::fixed(std::string name, const Settings& value) {
  return {std::move(name), std::make_optional(value), [=](const YamlValue& given) {
            if (given.toSettings() != value)
              given.unsupported(fmt::format("waferloom, like Model Zoo, supports only {} here", value.dump()));
            return value;
          }};
}

Settings readArguments(YamlMap& given, const std::vector<Argument>& arguments) {
  Settings settings = Settings::object();
  for (const Argument& argument : arguments) {
    const std::optional<YamlValue> value = argument.fallback ? given.find(argument.name) : given.require(argument.name);
    settings[argument.name] = value ? argument.read(*value) : *argument.fallback;
  }
  return settings;
}

}  // namespace waferloom
