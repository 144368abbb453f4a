// Typed reading of YAML, with errors that name the file, line and key.
#pragma once

#include <cstdint>
#include <filesystem>
#include <limits>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "support/mistakes.h"

namespace YAML {
class Node;
}

namespace waferloom {

/// The numbers that a setting accepts.
struct Bounds {
  double lowest = -std::numeric_limits<double>::infinity();
  double highest = std::numeric_limits<double>::infinity();
  bool lowestExcluded = false;
  bool highestExcluded = false;

  static Bounds positive() { return {.lowest = 0, .lowestExcluded = true}; }
  static Bounds nonNegative() { return {.lowest = 0}; }
  static Bounds belowOne() { return {.lowest = 0, .highest = 1, .highestExcluded = true}; }
};

/// Plain values, in the order in which they were given.
using Settings = nlohmann::ordered_json;

std::string toYamlText(const Settings& settings);
/// On one line, for messages.
std::string toJsonText(const Settings& settings);

class YamlValue {
 public:
  using Entries = std::vector<std::pair<std::string, YamlValue>>;
  static constexpr int64_t kLargestCount = std::numeric_limits<int32_t>::max();

  /// A repeated key or an unknown tag is an error. Given `mistakes`, it goes there, and the rest can still be read.
  /// support/yaml_limits.h says how large the file may be.
  static YamlValue load(const std::filesystem::path& path, Mistakes* mistakes = nullptr);
  static YamlValue parse(const std::string& text, const std::string& fileName, Mistakes* mistakes = nullptr);
  /// The value of a command-line flag, so that it is checked just as the key that it overrides.
  static YamlValue fromFlag(const std::string& flag, const std::string& text);
  /// Values that come from no YAML file, so that they are checked alike. Errors place them in `origin`.
  static YamlValue fromSettings(const Settings& settings, const std::string& origin);

  // New values made of existing ones, each of which keeps its place.
  /// A copy of this mapping in which the entry at the end of `keys` is `value`. Mappings on the way are added.
  YamlValue with(std::span<const std::string> keys, const YamlValue& value) const;
  /// These stand at this value's place.
  YamlValue mappingOf(Entries entries) const;
  YamlValue listOf(std::vector<YamlValue> items) const;
  YamlValue replacedBy(const Settings& settings) const;
  /// A null in the place of an entry that this mapping lacks.
  YamlValue absentChild(const std::string& key) const;

  bool isNull() const;
  bool isList() const;
  bool isMap() const;

  std::string text() const;
  bool boolean() const;
  int64_t integer(int64_t lowest = 1, int64_t highest = kLargestCount) const;
  double number(const Bounds& bounds = {}) const;
  /// The text, which must be one of `choices` whatever its case. It is returned as `choices` spells it.
  std::string oneOf(const std::vector<std::string>& choices) const;
  /// Likewise for a name that this value is, or stands under. One of `unsupported` is valid, but refused.
  std::string nameAmong(const std::string& name, const std::vector<std::string>& supported,
                        const std::vector<std::string>& unsupported) const;

  /// A list's items. Any other value counts as a list of one.
  std::vector<YamlValue> items() const;
  /// A mapping's entries in order, with `<<` merged in. Null is an empty mapping.
  Entries entries() const;
  /// The entry of this key, unless it is null or this is no mapping.
  std::optional<YamlValue> find(const std::string& key) const;
  /// The only entry of `{Name: arguments}`.
  std::pair<std::string, YamlValue> onlyEntry() const;

  /// Anchors are expanded, and plain scalars take the type that they look like.
  Settings toSettings() const;

  /// "file:line: dotted.key".
  std::string place() const;
  [[noreturn]] void invalid(std::string_view reason) const { refuse(Status::InvalidInput, reason); }
  [[noreturn]] void unsupported(std::string_view reason) const { refuse(Status::Unsupported, reason); }
  [[noreturn]] void unknownKey(const std::string& key, const std::vector<std::string>& known) const;
  /// These log once, however often an anchor repeats the value.
  void notice(std::string_view text) const;
  void warn(std::string_view text) const;

 private:
  struct Document;

  YamlValue(const YAML::Node& node, std::shared_ptr<Document> document, std::string path, int line);
  YamlValue child(const YAML::Node& node, const std::string& key, int line) const;
  void checkKeysAndTags(Mistakes& mistakes) const;
  Entries mergedEntries() const;
  std::string scalar(std::string_view expected) const;
  bool isQuoted() const;
  std::optional<int64_t> wholeNumber() const;
  std::string identityOf(std::string_view remark) const;
  [[noreturn]] void refuse(Status status, std::string_view reason) const;

  std::shared_ptr<const YAML::Node> node_;
  /// If set, they are the contents of `node_`.
  std::shared_ptr<const Entries> assembledEntries_;
  std::shared_ptr<const std::vector<YamlValue>> assembledItems_;
  std::shared_ptr<Document> document_;
  std::string path_;
  int line_;
  /// Where the node starts in the text, which all its aliases share.
  int offset_;
};

/// A mapping whose keys must all be asked for: `finish` refuses the rest. A null value counts as absent. It stops at
/// the first mistake; trainer/config/config.h is for files that are large enough to have several.
class YamlMap {
 public:
  explicit YamlMap(YamlValue value) : value_(std::move(value)), entries_(value_.entries()) {}

  std::optional<YamlValue> find(const std::string& key);
  YamlValue require(const std::string& key);
  void finish() const;

 private:
  YamlValue value_;
  YamlValue::Entries entries_;
  std::vector<std::string> knownKeys_;
};

}  // namespace waferloom
