#include "trainer/config/registry.h"

#include "support/text.h"

namespace waferloom {

std::pair<YamlValue, YamlValue> splitTag(const YamlValue& mapping, const Key& tag, const std::string& advice) {
  YamlValue::Entries rest = mapping.entries();
  std::optional<YamlValue> name = mapping.find(tag.name);
  if (const std::optional<YamlValue> other = mapping.find(tag.synonym)) {
    if (name) other->invalid(fmt::format("means the same as '{}'; keep one", tag.name));
    name = other;
  }
  if (!name) {
    for (const auto& [key, value] : rest)
      if (key != tag.name && nearestName(key, {tag.name})) value.unknownKey(key, {tag.name});
    mapping.invalid(fmt::format("'{}' is missing{}{}", tag.name, advice.empty() ? "" : "; ", advice));
  }
  std::erase_if(rest, [&](const auto& entry) { return entry.first == tag.name || entry.first == tag.synonym; });
  return {*name, mapping.mappingOf(rest)};
}

void defineChoice(Settings& definitions, const std::string& kind, const std::vector<Variant>& variants,
                  const std::optional<Key>& tag) {
  Settings choice = {{"type", "object"}, {"x-variants", Settings::array()}};
  Keys allNames;
  for (const Variant& variant : variants) {
    const std::string id = kind + "." + variant.names.front();
    const Settings reference = {{"$ref", types::pointerTo(id)}};
    const std::string pattern = types::patternForAnyCase(variant.names);
    Settings& schema = definitions[id] = variant.schema;
    schema["description"] = variant.summary;
    schema["x-names"] = variant.names;
    choice["x-variants"].push_back(id);
    allNames.insert(allNames.end(), variant.names.begin(), variant.names.end());
    if (!tag) {
      const Settings orNull = {{"anyOf", {reference, {{"type", "null"}}}}};
      for (const std::string& name : variant.names) choice["properties"][name] = orNull;
      choice["patternProperties"][pattern] = orNull;
      continue;
    }
    for (const std::string& spelling : {tag->name, tag->synonym}) {
      if (spelling.empty()) continue;
      schema["properties"][spelling] = true;
      choice["allOf"].push_back(
          {{"if", {{"properties", {{spelling, {{"pattern", pattern}}}}}, {"required", {spelling}}}},
           {"then", reference}});
    }
  }
  if (tag) {
    choice["x-tag"] = tag->name;
    choice["properties"][tag->name] = types::oneOf(allNames).schema;
  } else {
    choice.update({{"minProperties", 1}, {"maxProperties", 1}, {"additionalProperties", false}});
  }
  definitions[kind] = choice;
}

}  // namespace waferloom
