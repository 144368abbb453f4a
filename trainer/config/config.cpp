#include "trainer/config/config.h"

#include <fmt/format.h>

#include <map>
#include <set>

#include "support/text.h"

namespace waferloom {

struct Config::Reading {
  bool hasSource = false;
  YamlValue value;
  YamlValue::Entries entries;
  Mistakes mistakes;
  /// Every spelling, with the key that it stands for.
  std::map<std::string, std::string> keys;
  Settings properties = Settings::object();
  Keys required;
  Keys missing;
  std::set<std::string> unsound;
  Settings resolved = Settings::object();

  /// Also if it is null.
  const YamlValue* find(const std::string& spelling) const {
    const auto entry = std::ranges::find(entries, spelling, &YamlValue::Entries::value_type::first);
    return entry == entries.end() ? nullptr : &entry->second;
  }

  void refuseUnknownKeys() {
    Keys candidates;
    for (const auto& [spelling, key] : keys) candidates.push_back(spelling);
    for (const auto& entry : entries) {
      if (keys.contains(entry.first)) continue;
      mistakes.attempt([&] { entry.second.unknownKey(entry.first, candidates); });
      // One slip is one mistake.
      if (const std::optional<std::string> meant = nearestName(entry.first, candidates)) {
        unsound.insert(keys.at(*meant));
        std::erase(missing, keys.at(*meant));
      }
    }
  }
};

Config::Config(const Source& source)
    : reading_(std::make_shared<Reading>(source.value_.has_value(),
                                         source.value_ ? *source.value_ : YamlValue::fromFlag("the config", ""))) {
  if (source.value_) reading_->entries = source.value_->entries();
}

bool Config::hasSource() const { return reading_->hasSource; }
const Settings& Config::resolved() const { return reading_->resolved; }
const YamlValue& Config::place() const { return reading_->value; }

Settings Config::schema() const {
  Settings schema = {
      {"title", "section"}, {"type", "object"}, {"properties", reading_->properties}, {"additionalProperties", false}};
  if (!reading_->required.empty()) schema["required"] = reading_->required;
  return schema;
}

std::optional<YamlValue> Config::given(const std::string& key) const {
  for (const auto& [spelling, value] : reading_->entries)
    if (const auto known = reading_->keys.find(spelling);
        known != reading_->keys.end() && known->second == key && !value.isNull())
      return value;
  return std::nullopt;
}

YamlValue Config::placeOf(const std::string& key) const { return given(key).value_or(place().absentChild(key)); }

std::optional<YamlValue> Config::declare(const Key& key, Settings schema, const Declaration& declaration) {
  Reading& reading = *reading_;
  if (!declaration.isRequired) schema = {{"title", schema["title"]}, {"anyOf", {schema, {{"type", "null"}}}}};
  schema["description"] = declaration.doc;
  if (!declaration.fallback.is_null()) schema["default"] = declaration.fallback;
  if (!declaration.fallbackInWords.empty()) schema["x-default"] = declaration.fallbackInWords;
  if (declaration.isRequired) schema["x-default"] = "required";
  if (declaration.isRequired && key.synonym.empty()) reading.required.push_back(key.name);
  reading.properties[key.name] = schema;
  reading.keys[key.name] = key.name;

  const YamlValue* typed = reading.find(key.name);
  if (!key.synonym.empty()) {
    (reading.properties[key.synonym] = schema)["x-same-as"] = key.name;
    reading.keys[key.synonym] = key.name;
    const YamlValue* other = reading.find(key.synonym);
    if (other != nullptr && (typed == nullptr || typed->isNull())) {
      typed = other;
    } else if (other != nullptr && !other->isNull()) {
      attempt([&] { other->invalid(fmt::format("means the same as '{}'; keep one", key.name)); });
    }
  }

  if (typed != nullptr && (!typed->isNull() || declaration.takesNull)) return *typed;
  if (declaration.isRequired) {
    reading.unsound.insert(key.name);
    typed == nullptr ? reading.missing.push_back(key.name) : void(attempt([&] { typed->invalid("needs a value"); }));
  } else if (typed != nullptr && declaration.fallback.is_primitive() && !declaration.fallback.is_null()) {
    typed->warn(fmt::format("is empty, so the default applies: {}", toJsonText(declaration.fallback)));
  }
  return std::nullopt;
}

bool Config::redeclare(const std::string& key, const Settings& fallback) {
  reading_->properties.at(key)["default"] = fallback;
  reading_->properties.at(key).erase("x-default");
  if (given(key) || (reading_->resolved.contains(key) && reading_->resolved[key].is_null())) return false;
  resolve(key, fallback);
  return true;
}

void Config::makeRequired(const std::string& key) {
  reading_->properties.at(key).erase("default");
  reading_->properties.at(key)["x-default"] = "required";
  reading_->required.push_back(key);
  if (given(key)) return;
  reading_->missing.push_back(key);
  reading_->unsound.insert(key);
}

void Config::readInto(const std::string& key, const std::function<Settings()>& read) {
  if (!attempt([&] { resolve(key, read()); })) reading_->unsound.insert(key);
}

void Config::resolve(const std::string& key, Settings value) { reading_->resolved[key] = std::move(value); }

Config::OtherKeys Config::withoutEffect(const Keys& keys, const std::string& when) {
  for (const std::string& key : keys) {
    reading_->keys[key] = key;
    reading_->properties[key] = {{"description", "Has no effect " + when}, {"x-status", "Without effect"}};
  }
  noteWithoutEffect(keys, when);
  return {};
}

Config::OtherKeys Config::unsupported(const Keys& keys, const std::string& wayOut) {
  for (const std::string& key : keys) {
    reading_->keys[key] = key;
    reading_->properties[key] = {{"description", "Not supported by waferloom"}, {"x-status", "Not supported"}};
    attempt([&] {
      if (const Settings value = placeOf(key).toSettings(); !value.empty() && value != false)
        placeOf(key).unsupported("waferloom does not support this setting; " + wayOut);
    });
  }
  return {};
}

Config::OtherKeys Config::belongingTo(const std::string& section, const Keys& keys) {
  for (const std::string& key : keys)
    if (const YamlValue* value = reading_->find(key)) {
      reading_->keys[key] = key;
      attempt([&] { value->invalid(fmt::format("unknown key here; it belongs to {}", section)); });
    }
  return {};
}

bool Config::isSound(const Keys& keys) const {
  return std::ranges::none_of(keys, [&](const std::string& key) { return reading_->unsound.contains(key); });
}

void Config::require(bool holds, const Keys& keys, const std::string& complaint, Status status) {
  if (holds || !isSound(keys)) return;
  const auto typed = std::ranges::find_if(keys, [&](const std::string& key) { return given(key).has_value(); });
  const YamlValue at = typed == keys.end() ? place() : placeOf(*typed);
  attempt([&] { status == Status::Unsupported ? at.unsupported(complaint) : at.invalid(complaint); });
  reading_->unsound.insert(typed == keys.end() ? keys.front() : *typed);
}

bool Config::attempt(const std::function<void()>& check) { return reading_->mistakes.attempt(check); }

bool Config::attemptAt(const std::string& key, const std::function<void()>& check) {
  return attempt([&] {
    try {
      check();
    } catch (const InputErrors&) {
      throw;
    } catch (const Error& error) {
      placeOf(key).invalid(error.what());
    }
  });
}

void Config::noteWithoutEffect(const Keys& keys, const std::string& when) const {
  for (const std::string& key : keys)
    if (const std::optional<YamlValue> value = given(key)) {
      value->notice("has no effect " + when);
    } else if (reading_->resolved.contains(key) && !reading_->resolved[key].is_null()) {
      reading_->resolved.erase(key);
    }
}

void Config::finish() {
  reading_->refuseUnknownKeys();
  for (const std::string& key : reading_->missing)
    attempt([&] { place().invalid(fmt::format("'{}' is missing", key)); });
  if (reading_->unsound.empty()) attempt([&] { postInit(); });
  attempt([&] { check(); });
  reading_->mistakes.raise();
}

}  // namespace waferloom
