// The types of a config's fields. Each reads a value, refuses a wrong one and describes itself.
#pragma once

#include <array>
#include <functional>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "support/yaml.h"

namespace waferloom {

template <typename Value>
struct Type {
  std::function<Value(const YamlValue&)> read;
  /// JSON Schema. Its "title" says it in words.
  Settings schema;
  /// Gives a value back as a config would have it. Without this, a value is shown as it was typed.
  std::function<Settings(const Value&)> show;
  /// What null means, where that is not the same as leaving the key out.
  std::optional<Value> ofNull;

  /// Adds a constraint. `rule` completes "must be ...".
  Type where(const std::string& rule, const std::function<bool(const Value&)>& holds) const {
    return refusing(rule, [=](const Value& value, const YamlValue& given) {
      if (!holds(value)) given.invalid("must be " + rule + ", found " + toJsonText(given.toSettings()));
    });
  }

  /// For a field that has other valid values, of which none is implemented.
  Type supportedOnlyAs(const Value& only) const {
    const std::string shown = toJsonText(show(only));
    return refusing("only " + shown + " is supported", [=](const Value& value, const YamlValue& given) {
      if (value != only) given.unsupported("waferloom supports only " + shown + " here");
    });
  }

  Type orNull(const Value& meaning) const {
    Type nullable = *this;
    nullable.ofNull = meaning;
    nullable.schema["title"] = title() + ", or null";
    return nullable;
  }

  std::string title() const { return schema.value("title", ""); }

 private:
  Type refusing(const std::string& note, const std::function<void(const Value&, const YamlValue&)>& check) const {
    Type narrower = *this;
    narrower.schema["title"] = title() + "; " + note;
    narrower.read = [check, wider = read](const YamlValue& given) {
      Value value = wider(given);
      check(value, given);
      return value;
    };
    return narrower;
  }
};

namespace types {

Type<bool> boolean();
Type<int64_t> integer(int64_t lowest = 1, int64_t highest = YamlValue::kLargestCount);
Type<double> number(const Bounds& bounds = {});
inline Type<double> positive() { return number(Bounds::positive()); }
inline Type<double> nonNegative() { return number(Bounds::nonNegative()); }
inline Type<double> belowOne() { return number(Bounds::belowOne()); }
inline Type<double> fraction() { return number({.lowest = 0, .highest = 1}); }
Type<std::string> text();
/// Whatever its case; it is returned as `choices` spells it. One of `unsupported` is valid, but refused.
Type<std::string> oneOf(const std::vector<std::string>& choices, const std::vector<std::string>& unsupported = {});
/// A file or folder of this machine. It need not exist.
Type<std::string> path();
/// Likewise, but no file.
Type<std::string> folder();

/// A regular expression for these names in any case, which JSON Schema has no flag for.
std::string patternForAnyCase(const std::vector<std::string>& names);
/// The `$ref` of a definition.
std::string pointerTo(const std::string& name);
/// A schema that stands among the `definitions` of the whole.
Settings definedAs(const std::string& name);

/// A single item counts as a list of one.
template <typename Item>
Type<std::vector<Item>> listOf(const Type<Item>& item) {
  Type<std::vector<Item>> list;
  list.schema = {{"title", item.title() + ", or a list"},
                 {"anyOf", {item.schema, {{"type", "array"}, {"items", item.schema}}}}};
  list.read = [item](const YamlValue& given) {
    std::vector<Item> items;
    Mistakes mistakes;
    for (const YamlValue& each : given.items()) mistakes.attempt([&] { items.push_back(item.read(each)); });
    mistakes.raise();
    return items;
  };
  if (item.show)
    list.show = [item](const std::vector<Item>& items) {
      Settings shown = Settings::array();
      for (const Item& each : items) shown.push_back(item.show(each));
      return shown;
    };
  return list;
}

template <typename Item>
Type<std::array<Item, 2>> pairOf(const Type<Item>& first, const Type<Item>& second) {
  return {[=](const YamlValue& given) {
            const std::vector<YamlValue> items = given.items();
            if (items.size() != 2) given.invalid("expected a list of two numbers");
            std::array<Item, 2> pair = {};
            Mistakes mistakes;
            mistakes.attempt([&] { pair[0] = first.read(items[0]); });
            mistakes.attempt([&] { pair[1] = second.read(items[1]); });
            mistakes.raise();
            return pair;
          },
          {{"title", "two numbers"},
           {"type", "array"},
           {"items", {first.schema, second.schema}},
           {"minItems", 2},
           {"maxItems", 2}},
          [](const std::array<Item, 2>& pair) { return Settings(pair); }};
}

/// A mapping with keys of the user's choice, in their order.
template <typename Item>
Type<std::vector<std::pair<std::string, Item>>> mappingOf(const Type<Item>& item) {
  return {[item](const YamlValue& given) {
            std::vector<std::pair<std::string, Item>> entries;
            Mistakes mistakes;
            for (const auto& entry : given.entries())
              mistakes.attempt([&] { entries.emplace_back(entry.first, item.read(entry.second)); });
            mistakes.raise();
            return entries;
          },
          {{"title", "a mapping to " + item.title()}, {"type", "object"}, {"additionalProperties", item.schema}}};
}

/// For a field that is only ever passed on as plain data.
template <typename Value>
Type<Settings> plain(const Type<Value>& type) {
  return {[type](const YamlValue& given) { return type.show(type.read(given)); }, type.schema, std::identity()};
}

}  // namespace types
}  // namespace waferloom
