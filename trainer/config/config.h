// Config classes. A field is declared once, as a member, and parsing, validation, `config show`, the reference and the
// JSON Schema all come from that:
//
//   struct TinyBertConfig : BertConfig {
//     using BertConfig::BertConfig;
//     int64_t shrink = field("shrink", types::integer(1, 8), 2, "Divides the widths");
//   };
//
// Members are initialised in order, so a default may depend on the fields above it.
#pragma once

#include <memory>
#include <type_traits>

#include "trainer/config/types.h"

namespace waferloom {

/// In place of a field's default.
inline constexpr struct Required {
} kRequired;
/// Likewise. The member is then a `std::optional`.
inline constexpr struct Unset {
} kUnset;

/// A default that depends on other fields, and how the reference puts that.
template <typename Value>
struct Derived {
  Value value;
  std::string inWords;
};

/// A field's key, and perhaps a second spelling.
struct Key {
  // NOLINTBEGIN(google-explicit-constructor)
  Key(const char* name, std::string synonym = "") : name(name), synonym(std::move(synonym)) {}
  Key(std::string name) : name(std::move(name)) {}
  // NOLINTEND(google-explicit-constructor)
  std::string name;
  std::string synonym;
};

using Keys = std::vector<std::string>;

class Config {
 public:
  /// What a config is read from. Only `readConfig` makes one that holds anything, so that none goes unchecked.
  class Source {
    friend class Config;
    std::optional<YamlValue> value_;

   public:
    Source() = default;
  };

  /// Every field has its default, and no hook has run.
  Config() : Config(Source()) {}
  explicit Config(const Source& source);
  virtual ~Config() = default;
  Config(const Config&) = default;
  Config(Config&&) = default;
  Config& operator=(const Config&) = default;
  Config& operator=(Config&&) = default;

  /// Throws every mistake in `value` at once. `extra` goes to the constructor, after the source.
  template <typename Class, typename... Extra>
  static Class read(const YamlValue& value, const Extra&... extra) {
    Source source;
    source.value_ = value;
    Class config(source, extra...);
    static_cast<Config&>(config).finish();
    return config;
  }

  Settings schema() const;
  /// What was read, with those defaults filled in that have an effect.
  const Settings& resolved() const;
  /// What the user typed for a key, unless that is nothing.
  std::optional<YamlValue> given(const std::string& key) const;
  /// That, or else the place at which it is missing.
  YamlValue placeOf(const std::string& key) const;
  const YamlValue& place() const;
  /// A notice for each of these that was given, such as "has no effect on the CPU".
  void noteWithoutEffect(const Keys& keys, const std::string& when) const;

 protected:
  /// The type of a member that only declares keys.
  struct OtherKeys {};

  /// Runs once all fields are read, and only if they are all sound. It may change them.
  virtual void postInit() {}
  /// Constraints between fields, and notices. Runs after that, also if some fields are mistaken: see `isSound`.
  virtual void check() {}

  template <typename Value>
  Value field(const Key& key, const Type<Value>& type, const std::type_identity_t<Value>& fallback,
              const std::string& doc) {
    return withDefault(key, type, fallback, {.doc = doc, .fallback = type.show ? type.show(fallback) : Settings()});
  }
  template <typename Value>
  Value field(const Key& key, const Type<Value>& type, const Derived<Value>& fallback, const std::string& doc) {
    return withDefault(key, type, fallback.value, {.doc = doc, .fallbackInWords = fallback.inWords});
  }
  template <typename Value>
  Value field(const Key& key, const Type<Value>& type, Required /*tag*/, const std::string& doc) {
    return take(key, type, {.doc = doc, .isRequired = true}).value_or(Value());
  }
  template <typename Value>
  std::optional<Value> field(const Key& key, const Type<Value>& type, Unset /*tag*/, const std::string& doc) {
    return take(key, type, {.doc = doc});
  }

  /// A nested config, which may be left out.
  template <typename Class>
  Class section(const Key& key, const std::string& doc);

  /// Known keys that get a notice, such as "has no effect here".
  OtherKeys withoutEffect(const Keys& keys, const std::string& when = "here");
  /// Known keys that are refused, unless they are false or empty.
  OtherKeys unsupported(const Keys& keys, const std::string& wayOut = "remove it to run without");

  /// Keys that are often put here by mistake.
  OtherKeys belongingTo(const std::string& section, const Keys& keys);

  /// For a subclass's constructor: another default for an inherited field.
  template <typename Value>
  void changeDefault(const std::string& key, Value& member, const std::type_identity_t<Value>& fallback) {
    if (redeclare(key, Settings(fallback))) member = fallback;
  }
  /// Likewise, no default at all.
  void makeRequired(const std::string& key);
  /// For `postInit`: changes a field so that `resolved` shows it.
  template <typename Value>
  void change(const std::string& key, Value& member, const std::type_identity_t<Value>& value) {
    resolve(key, Settings(member = value));
  }

  /// Sets only what `resolved` shows.
  void resolve(const std::string& key, Settings value);

  // For `check`.
  /// Whether these fields hold what the user meant: none is mistaken, missing or likely misspelt.
  bool isSound(const Keys& keys) const;
  /// Unless it holds, or one of the fields is not sound, a mistake at the first of them that was given.
  void require(bool holds, const Keys& keys, const std::string& complaint, Status status = Status::InvalidInput);
  /// Keeps an error that `check` throws with the others.
  bool attempt(const std::function<void()>& check);
  /// Likewise, and puts an error that has no place of its own at this key.
  bool attemptAt(const std::string& key, const std::function<void()>& check);

 private:
  struct Declaration {
    std::string doc;
    Settings fallback;
    std::string fallbackInWords;
    bool isRequired = false;
    bool takesNull = false;
  };
  struct Reading;

  template <typename Value>
  std::optional<Value> take(const Key& key, const Type<Value>& type, Declaration declaration) {
    declaration.takesNull = type.ofNull.has_value();
    std::optional<Value> value;
    if (const std::optional<YamlValue> typed = declare(key, type.schema, declaration))
      readInto(key.name, [&] {
        const Value& read = value.emplace(typed->isNull() ? type.ofNull.value() : type.read(*typed));
        return type.show && !typed->isNull() ? type.show(read) : typed->toSettings();
      });
    return value;
  }

  template <typename Value>
  Value withDefault(const Key& key, const Type<Value>& type, const Value& fallback, const Declaration& declaration) {
    if (std::optional<Value> value = take(key, type, declaration)) return std::move(*value);
    if (type.show) resolve(key.name, type.show(fallback));
    return fallback;
  }

  /// Returns what there is to read.
  std::optional<YamlValue> declare(const Key& key, Settings schema, const Declaration& declaration);
  /// Returns whether the default applies.
  bool redeclare(const std::string& key, const Settings& fallback);
  void readInto(const std::string& key, const std::function<Settings()>& read);

  bool hasSource() const;
  void finish();

  std::shared_ptr<Reading> reading_;
};

template <typename Class, typename... Extra>
Class readConfig(const YamlValue& value, const Extra&... extra) {
  return Config::read<Class>(value, extra...);
}

/// From C++, as in `makeConfig<SparsityConfig>({{"sparsity", 0.5}})`.
template <typename Class>
Class makeConfig(const Settings& settings) {
  return readConfig<Class>(YamlValue::fromSettings(settings, "config"));
}

namespace types {

template <typename Class>
Type<Class> section() {
  return {[](const YamlValue& given) { return readConfig<Class>(given); }, Class().schema(), &Config::resolved};
}

}  // namespace types

template <typename Class>
Class Config::section(const Key& key, const std::string& doc) {
  std::optional<Class> nested = take(key, types::section<Class>(), {.doc = doc});
  if (!nested && hasSource() && isSound({key.name}))
    readInto(key.name, [&] { return nested.emplace(readConfig<Class>(placeOf(key.name))).resolved(); });
  return nested ? std::move(*nested) : Class();
}

}  // namespace waferloom
