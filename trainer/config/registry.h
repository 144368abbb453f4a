// Config classes by name, for the places where a config chooses among several.
#pragma once

#include <algorithm>

#include "support/error.h"
#include "trainer/config/config.h"

namespace waferloom {

/// The tag's value, and the mapping without it.
std::pair<YamlValue, YamlValue> splitTag(const YamlValue& mapping, const Key& tag, const std::string& advice);

/// One class of a registry, in the schema.
struct Variant {
  Keys names;
  std::string summary;
  Settings schema;
};

void defineChoice(Settings& definitions, const std::string& kind, const std::vector<Variant>& variants,
                  const std::optional<Key>& tag);

template <typename Base>
class Registry {
 public:
  /// The config of one of the registry's names.
  struct Choice {
    std::string name;
    /// Null for `Name: null` in a list.
    std::shared_ptr<const Base> config;

    const Base* operator->() const { return config.get(); }
  };

  struct Entry {
    Keys names;
    std::string summary;
    std::function<std::shared_ptr<const Base>(const YamlValue&)> read;
    std::function<Settings()> schema;
  };

  /// `kind` names the registry in the schema. `unsupported` are valid elsewhere.
  explicit Registry(std::string kind, Keys unsupported = {})
      : kind_(std::move(kind)), unsupported_(std::move(unsupported)) {}

  /// `extra` goes to the constructor, after the source.
  template <typename Class, typename... Extra>
  void add(const Keys& names, const std::string& summary, const Extra&... extra) {
    for (const std::string& name : names)
      if (find(name) != nullptr) fail(Status::InvalidInput, "the {} '{}' is registered twice", kind_, name);
    entries_.push_back(
        {names, summary,
         [=](const YamlValue& given) { return std::make_shared<Class>(readConfig<Class>(given, extra...)); },
         [=] { return Class(Config::Source(), extra...).schema(); }});
  }

  const std::vector<Entry>& entries() const { return entries_; }

  const Entry* find(const std::string& name) const {
    const auto entry =
        std::ranges::find_if(entries_, [&](const Entry& other) { return std::ranges::count(other.names, name) > 0; });
    return entry == entries_.end() ? nullptr : &*entry;
  }

  Keys names() const {
    Keys all;
    for (const Entry& entry : entries_) all.insert(all.end(), entry.names.begin(), entry.names.end());
    return all;
  }

  /// A mapping in which `tag` names the class, beside that class's keys. `advice` is for when it is missing.
  Type<Choice> taggedBy(const Key& tag, const std::string& advice = "") const {
    return {[=, this](const YamlValue& given) {
              const auto [name, rest] = splitTag(given, tag, advice);
              const std::string known = name.nameAmong(name.text(), names(), unsupported_);
              return Choice{known, find(known)->read(rest)};
            },
            types::definedAs(kind_),
            [=](const Choice& choice) {
              Settings shown = {{tag.name, choice.name}};
              shown.update(choice->resolved());
              return shown;
            }};
  }

  /// `{Name: {keys}}`. With `nullTurnsOff`, the name may be any that is valid.
  Type<Choice> named(bool nullTurnsOff = false) const {
    return {[=, this](const YamlValue& given) {
              const auto [spelling, arguments] = given.onlyEntry();
              const bool isOff = nullTurnsOff && arguments.isNull();
              Keys accepted = names();
              if (isOff) accepted.insert(accepted.end(), unsupported_.begin(), unsupported_.end());
              const std::string known = arguments.nameAmong(spelling, accepted, unsupported_);
              return Choice{known, isOff ? nullptr : find(known)->read(arguments)};
            },
            types::definedAs(kind_),
            [](const Choice& choice) {
              return Settings::object({{choice.name, choice.config ? choice->resolved() : Settings()}});
            }};
  }

  /// Adds what `taggedBy` refers to, or without a tag what `named` does, to a schema's `definitions`.
  void define(Settings& definitions, const std::optional<Key>& tag = std::nullopt) const {
    std::vector<Variant> variants;
    variants.reserve(entries_.size());
    for (const Entry& entry : entries_) variants.push_back({entry.names, entry.summary, entry.schema()});
    defineChoice(definitions, kind_, variants, tag);
  }

 private:
  std::string kind_;
  Keys unsupported_;
  std::vector<Entry> entries_;
};

}  // namespace waferloom
