#include "support/yaml.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "support/error.h"
#include "support/files.h"
#include "support/text.h"

namespace waferloom {
namespace {

using Entries = YamlValue::Entries;

constexpr int kDeepestMerge = 8;

const YamlValue* lookUp(const Entries& entries, std::string_view key) {
  const auto entry = std::ranges::find(entries, key, &Entries::value_type::first);
  return entry == entries.end() ? nullptr : &entry->second;
}

std::optional<bool> parseBoolean(std::string_view text) {
  const std::string word = lowerCase(text);
  if (word == "true" || word == "yes" || word == "on") return true;
  if (word == "false" || word == "no" || word == "off") return false;
  return std::nullopt;
}

bool meansTheSame(std::string_view left, std::string_view right) {
  if (parseBoolean(left)) return parseBoolean(left) == parseBoolean(right);
  if (parseNumber(left)) return parseNumber(left) == parseNumber(right);
  return lowerCase(left) == lowerCase(right);
}

/// What editors and web pages put into a file unseen, and the parser's own message does not name.
std::string_view likelyCauseOfSyntaxError(std::string_view text) {
  if (text.find("\n\t") != std::string_view::npos) return "; indent with spaces, not tabs";
  if (text.find("\u00A0") != std::string_view::npos) return "; replace the no-break spaces with plain ones";
  if (text.starts_with("```")) return "; remove the Markdown fence around it";
  if (text.find('\r') != std::string_view::npos && text.find('\n') == std::string_view::npos)
    return "; save it with LF or CRLF line ends";
  return "";
}

void emit(YAML::Emitter& yaml, const Settings& value) {
  if (value.is_structured()) {
    yaml << (value.is_object() ? YAML::BeginMap : YAML::BeginSeq);
    for (const auto& [key, item] : value.items()) {
      if (value.is_object()) yaml << key;
      emit(yaml, item);
    }
    yaml << (value.is_object() ? YAML::EndMap : YAML::EndSeq);
  } else if (value.is_string()) {
    const auto& text = value.get_ref<const std::string&>();
    if (parseBoolean(text) || parseNumber(text)) yaml << YAML::DoubleQuoted;
    yaml << text;
  } else if (value.is_null()) {
    yaml << YAML::LowerNull << YAML::Null;
  } else {
    yaml << (value.is_number_float() && !std::isfinite(value.get<double>()) ? fmt::to_string(value.get<double>())
                                                                            : value.dump());
  }
}

}  // namespace

std::string toJsonText(const Settings& settings) {
  return settings.dump(-1, ' ', false, Settings::error_handler_t::replace);
}

std::string toYamlText(const Settings& settings) {
  YAML::Emitter yaml;
  emit(yaml, settings);
  return std::string(yaml.c_str()) + "\n";
}

YamlValue::YamlValue(const YAML::Node& node, std::string fileName, std::string path, int line)
    : node_(std::make_shared<const YAML::Node>(node)),
      fileName_(std::move(fileName)),
      path_(std::move(path)),
      line_(line) {}

YamlValue YamlValue::load(const std::filesystem::path& path) { return parse(readFile(path), path.string()); }

YamlValue YamlValue::parse(const std::string& text, const std::string& fileName) {
  try {
    std::vector<YAML::Node> documents = YAML::LoadAll(text);
    const auto isFilled = [](const YAML::Node& document) { return !document.IsNull(); };
    if (std::ranges::count_if(documents, isFilled) > 1)
      fail(Status::InvalidInput, "{}: holds several YAML documents; keep one", fileName);
    const auto filled = std::ranges::find_if(documents, isFilled);
    return {filled == documents.end() ? YAML::Node() : *filled, fileName, "", 1};
  } catch (const YAML::Exception& error) {
    fail(Status::InvalidInput, "{}:{}: not valid YAML: {}{}", fileName, error.mark.line + 1, error.msg,
         likelyCauseOfSyntaxError(text));
  }
}

YamlValue YamlValue::fromFlag(const std::string& flag, const std::string& text) {
  return {YAML::Node(text), "", flag, 0};
}

YamlValue YamlValue::fromSettings(const Settings& settings, const std::string& origin) {
  return {YAML::Load(toYamlText(settings)), "", origin, 0};
}

YamlValue YamlValue::with(std::span<const std::string> keys, const YamlValue& value) const {
  if (keys.empty()) return value;
  Entries changed = entries();
  auto entry = std::ranges::find(changed, keys.front(), &Entries::value_type::first);
  if (entry == changed.end()) entry = changed.emplace(entry, keys.front(), absentChild(keys.front()));
  entry->second = entry->second.with(keys.subspan(1), value);
  return mappingOf(std::move(changed));
}

YamlValue YamlValue::mappingOf(Entries entries) const {
  YamlValue mapping(YAML::Node(YAML::NodeType::Map), fileName_, path_, line_);
  mapping.assembledEntries_ = std::make_shared<const Entries>(std::move(entries));
  return mapping;
}

YamlValue YamlValue::listOf(std::vector<YamlValue> items) const {
  YamlValue list(YAML::Node(YAML::NodeType::Sequence), fileName_, path_, line_);
  list.assembledItems_ = std::make_shared<const std::vector<YamlValue>>(std::move(items));
  return list;
}

YamlValue YamlValue::absentChild(const std::string& key) const {
  return {YAML::Node(), fileName_, path_.empty() ? key : path_ + "." + key, line_};
}

bool YamlValue::isNull() const { return node_->IsNull(); }
bool YamlValue::isList() const { return node_->IsSequence(); }
bool YamlValue::isMap() const { return node_->IsMap(); }

std::string YamlValue::scalar(std::string_view expected) const {
  if (isNull()) invalid(fmt::format("expected {}, found nothing", expected));
  if (!node_->IsScalar()) invalid(fmt::format("expected {}, found a {}", expected, isList() ? "list" : "mapping"));
  return node_->Scalar();
}

std::string YamlValue::text() const { return scalar("text"); }

bool YamlValue::boolean() const {
  const std::optional<bool> value = parseBoolean(scalar("true or false"));
  if (!value) invalid(fmt::format("expected true or false, found '{}'", text()));
  return *value;
}

int64_t YamlValue::integer(int64_t lowest, int64_t highest) const {
  const std::string digits = scalar("a whole number");
  std::optional<int64_t> value = parseInteger(digits);
  if (value && *value > 7 && digits.starts_with('0'))
    invalid(fmt::format("'{}' is octal to some YAML readers and decimal to others; drop the leading zero", digits));
  if (const std::optional<double> real = parseNumber(digits);
      !value && real && *real == std::floor(*real) && std::abs(*real) < 0x1p53)
    value = static_cast<int64_t>(*real);
  if (!value) invalid(fmt::format("expected a whole number, found '{}'", digits));
  if (*value < lowest) invalid(fmt::format("must be at least {}, found {}", lowest, *value));
  if (*value > highest) invalid(fmt::format("must be at most {}, found {}", highest, *value));
  return *value;
}

double YamlValue::number(const Bounds& bounds) const {
  const std::optional<double> value = parseNumber(scalar("a number"));
  if (!value || !std::isfinite(*value)) invalid(fmt::format("expected a number, found '{}'", text()));
  if (std::abs(*value) > std::numeric_limits<float>::max()) invalid(fmt::format("{} is too large for float32", text()));
  if (*value < bounds.lowest || (bounds.lowestExcluded && *value == bounds.lowest))
    invalid(
        fmt::format("must be {} {}, found {}", bounds.lowestExcluded ? "above" : "at least", bounds.lowest, text()));
  if (*value > bounds.highest || (bounds.highestExcluded && *value == bounds.highest))
    invalid(
        fmt::format("must be {} {}, found {}", bounds.highestExcluded ? "below" : "at most", bounds.highest, text()));
  return *value;
}

std::string YamlValue::oneOf(const std::vector<std::string>& choices) const { return nameAmong(text(), choices, {}); }

std::string YamlValue::nameAmong(const std::string& name, const std::vector<std::string>& supported,
                                 const std::vector<std::string>& unsupported) const {
  const auto isName = [&](const std::string& choice) { return lowerCase(choice) == lowerCase(name); };
  if (const auto choice = std::ranges::find_if(supported, isName); choice != supported.end()) return *choice;
  if (std::ranges::any_of(unsupported, isName))
    this->unsupported(fmt::format("waferloom does not support {}; it has {}", name, fmt::join(supported, ", ")));
  invalid(fmt::format("'{}' is not one of {}", name, fmt::join(supported, ", ")));
}

std::vector<YamlValue> YamlValue::items() const {
  if (!isList()) return {*this};
  if (assembledItems_) return *assembledItems_;
  std::vector<YamlValue> items;
  for (const YAML::Node& item : *node_)
    items.push_back({item, fileName_, fmt::format("{}[{}]", path_, items.size()), item.Mark().line + 1});
  return items;
}

Entries YamlValue::entries() const { return assembledEntries_ ? *assembledEntries_ : mergedEntries(0); }

Entries YamlValue::mergedEntries(int depth) const {
  if (isNull()) return {};
  if (!isMap()) invalid("expected a mapping of keys to values");
  if (depth > kDeepestMerge) invalid(fmt::format("'<<' is nested more than {} deep", kDeepestMerge));
  Entries own;
  Entries inherited;
  for (const auto& entry : *node_) {
    const int line = entry.first.Mark().line + 1;
    const std::string key = YamlValue(entry.first, fileName_, path_, line).scalar("a name as key");
    if (key == "<<") {
      for (YamlValue base : YamlValue(entry.second, fileName_, path_, line).items()) {
        base.path_ = path_;
        std::ranges::move(base.mergedEntries(depth + 1), std::back_inserter(inherited));
      }
      continue;
    }
    const YamlValue value(entry.second, fileName_, path_.empty() ? key : path_ + "." + key, line);
    if (const YamlValue* first = lookUp(own, key))
      value.invalid(fmt::format("given twice, on lines {} and {}; keep one", first->line_, line));
    own.emplace_back(key, value);
  }
  for (auto& entry : inherited)
    if (lookUp(own, entry.first) == nullptr) own.push_back(std::move(entry));
  return own;
}

std::pair<std::string, YamlValue> YamlValue::onlyEntry() const {
  if (!isMap() || entries().size() != 1) invalid("expected one name with its arguments, as in `Name: {key: value}`");
  return entries().front();
}

Settings YamlValue::toSettings() const {
  int64_t valuesLeft = 100'000;
  return toSettings(0, valuesLeft);
}

Settings YamlValue::toSettings(int depth, int64_t& valuesLeft) const {
  if (constexpr int kDeepest = 32; depth > kDeepest || --valuesLeft < 0)
    invalid("its anchors repeat without end, or into far too many values");
  Settings value;
  if (isMap()) {
    value = Settings::object();
    for (const auto& [key, entry] : entries()) value[key] = entry.toSettings(depth + 1, valuesLeft);
  } else if (isList()) {
    value = Settings::array();
    for (const YamlValue& item : items()) value.push_back(item.toSettings(depth + 1, valuesLeft));
  } else if (!isNull()) {
    value = text();
    if (const bool isQuoted = node_->Tag() == "!"; isQuoted) return value;
    if (const std::optional<double> real = parseNumber(text()); real && std::isfinite(*real)) value = *real;
    if (const std::optional<int64_t> whole = parseInteger(text())) value = *whole;
    if (const std::optional<bool> truth = parseBoolean(text())) value = *truth;
  }
  return value;
}

std::string YamlValue::place() const {
  if (fileName_.empty()) return path_;
  return fmt::format("{}:{}{}{}", fileName_, line_, path_.empty() ? "" : ": ", path_);
}

void YamlValue::invalid(std::string_view reason) const { fail(Status::InvalidInput, "{}: {}", place(), reason); }
void YamlValue::unsupported(std::string_view reason) const { fail(Status::Unsupported, "{}: {}", place(), reason); }

YamlMap::YamlMap(YamlValue value) : value_(std::move(value)), entries_(value_.entries()) {}

YamlMap YamlMap::section(const std::string& key) { return YamlMap(find(key).value_or(value_.absentChild(key))); }

std::vector<YamlValue> YamlMap::list(const std::string& key) {
  const std::optional<YamlValue> value = find(key);
  return value ? value->items() : std::vector<YamlValue>();
}

std::optional<YamlValue> YamlMap::find(const std::string& key) {
  knownKeys_.push_back(key);
  const YamlValue* value = lookUp(entries_, key);
  if (value == nullptr || value->isNull()) return std::nullopt;
  return *value;
}

std::optional<YamlValue> YamlMap::find(const std::string& key, const std::string& synonym) {
  const std::optional<YamlValue> first = find(key);
  const std::optional<YamlValue> second = find(synonym);
  if (first && second) second->invalid(fmt::format("means the same as '{}'; keep one", key));
  return first ? first : second;
}

YamlValue YamlMap::require(const std::string& key, std::string_view advice) {
  if (std::optional<YamlValue> value = find(key)) return *value;
  if (const YamlValue* empty = lookUp(entries_, key)) empty->invalid("needs a value");
  std::vector<std::string> unclaimed;
  for (const auto& [name, value] : entries_)
    if (std::ranges::count(knownKeys_, name) == 0) unclaimed.push_back(name);
  const std::optional<std::string> typo = nearestName(key, unclaimed);
  value_.invalid(fmt::format("'{}' is missing{}{}{}", key, typo ? fmt::format(" (is '{}' meant to be it?)", *typo) : "",
                             advice.empty() ? "" : "; ", advice));
}

bool YamlMap::isExplicitlyNull(const std::string& key) const {
  const YamlValue* value = lookUp(entries_, key);
  return value != nullptr && value->isNull();
}

bool YamlMap::boolean(const std::string& key, bool fallback) {
  const std::optional<YamlValue> value = find(key);
  return value ? value->boolean() : fallback;
}

int64_t YamlMap::integer(const std::string& key, int64_t fallback, int64_t lowest, int64_t highest) {
  const std::optional<YamlValue> value = find(key);
  return value ? value->integer(lowest, highest) : fallback;
}

double YamlMap::number(const std::string& key, double fallback, const Bounds& bounds) {
  const std::optional<YamlValue> value = find(key);
  return value ? value->number(bounds) : fallback;
}

void YamlMap::refuse(const std::vector<std::string>& keys) {
  for (const std::string& key : keys)
    if (const std::optional<YamlValue> value = find(key))
      value->unsupported("waferloom does not support this setting; remove it to run without");
}

void YamlMap::refuseUnless(const std::string& key, std::string_view supported) {
  if (const std::optional<YamlValue> value = find(key); value && !meansTheSame(value->text(), supported))
    value->unsupported(fmt::format("waferloom supports only {} here, not {}", supported, value->text()));
}

void YamlMap::acceptWithoutEffect(const std::vector<std::string>& keys, std::string_view when) {
  for (const std::string& key : keys)
    if (const std::optional<YamlValue> value = find(key)) spdlog::info("{}: has no effect {}", value->place(), when);
}

void YamlMap::finish() const {
  for (const auto& [key, value] : entries_) {
    if (std::ranges::count(knownKeys_, key) > 0) continue;
    const std::optional<std::string> nearest = nearestName(key, knownKeys_);
    value.invalid(nearest ? fmt::format("unknown key; did you mean '{}'?", *nearest) : "unknown key");
  }
}

}  // namespace waferloom
