#include "trainer/config/types.h"

#include <fmt/ranges.h>

#include <cctype>
#include <cmath>
#include <filesystem>
#include <map>

namespace waferloom::types {
namespace {

/// To YAML 1.1, 1e-4 is text.
constexpr const char* kNumberAsText = R"(^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$)";

template <typename Value>
Type<Value> scalarType(std::function<Value(const YamlValue&)> read, Settings schema) {
  return {std::move(read), std::move(schema), [](const Value& value) { return Settings(value); }};
}

}  // namespace

Type<bool> boolean() {
  return scalarType<bool>(&YamlValue::boolean, {{"title", "true or false"}, {"type", "boolean"}});
}

Type<int64_t> integer(int64_t lowest, int64_t highest) {
  const std::string range =
      highest < YamlValue::kLargestCount ? fmt::format("{} to {}", lowest, highest) : fmt::format("from {}", lowest);
  return scalarType<int64_t>([=](const YamlValue& given) { return given.integer(lowest, highest); },
                             {{"title", "integer " + range},
                              {"type", {"integer", "string"}},
                              {"pattern", kNumberAsText},
                              {"minimum", lowest},
                              {"maximum", highest}});
}

Type<double> number(const Bounds& bounds) {
  Settings schema = {{"title", ""}, {"type", {"number", "string"}}, {"pattern", kNumberAsText}};
  std::string title = "number";
  if (std::isfinite(bounds.lowest)) {
    schema[bounds.lowestExcluded ? "exclusiveMinimum" : "minimum"] = bounds.lowest;
    title += fmt::format(" {} {}", bounds.lowestExcluded ? "above" : "from", bounds.lowest);
  }
  if (std::isfinite(bounds.highest)) {
    schema[bounds.highestExcluded ? "exclusiveMaximum" : "maximum"] = bounds.highest;
    title += fmt::format("{} {}", bounds.highestExcluded ? ", below" : " up to", bounds.highest);
  }
  schema["title"] = title;
  return scalarType<double>([=](const YamlValue& given) { return given.number(bounds); }, schema);
}

Type<std::string> text() {
  return scalarType<std::string>(&YamlValue::text, {{"title", "text"}, {"type", {"string", "number"}}});
}

Type<std::string> oneOf(const std::vector<std::string>& choices, const std::vector<std::string>& unsupported) {
  return scalarType<std::string>(
      [=](const YamlValue& given) { return given.nameAmong(given.text(), choices, unsupported); },
      {{"title", fmt::format("`{}`", fmt::join(choices, "`, `"))},
       {"anyOf", {{{"enum", choices}}, {{"type", "string"}, {"pattern", patternForAnyCase(choices)}}}}});
}

Type<std::string> path() {
  return scalarType<std::string>(
      [](const YamlValue& given) {
        if (given.text().find("://") != std::string::npos)
          given.unsupported("waferloom uses only local files and folders");
        if (given.text().starts_with('~'))
          given.warn("~ is not expanded, so this is a folder of that name; write the whole path");
        if (given.text().empty()) given.invalid("is empty; a path is needed");
        return given.text();
      },
      {{"title", "path"}, {"type", {"string", "number"}}});
}

Type<std::string> folder() {
  Type<std::string> type = path();
  type.read = [](const YamlValue& given) {
    if (std::error_code ignored; std::filesystem::is_regular_file(path().read(given), ignored))
      given.invalid("is a file; a folder is needed");
    return given.text();
  };
  return type;
}

std::string patternForAnyCase(const std::vector<std::string>& names) {
  std::vector<std::string> patterns;
  for (const std::string& name : names) {
    std::string& pattern = patterns.emplace_back();
    for (const unsigned char letter : name)
      pattern += std::isalpha(letter) != 0 ? fmt::format("[{:c}{:c}]", std::toupper(letter), std::tolower(letter))
                                           : std::string(1, static_cast<char>(letter));
  }
  return fmt::format("^({})$", fmt::join(patterns, "|"));
}

std::string pointerTo(const std::string& name) {
  std::string pointer = "#/definitions/";
  for (const char letter : name) {
    const std::map<char, std::string> escapes = {{' ', "%20"}, {'/', "~1"}, {'~', "~0"}};
    pointer += escapes.contains(letter) ? escapes.at(letter) : std::string(1, letter);
  }
  return pointer;
}

Settings definedAs(const std::string& name) { return {{"title", name}, {"allOf", {{{"$ref", pointerTo(name)}}}}}; }

}  // namespace waferloom::types
