#include "support/yaml.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "support/error.h"
#include "support/text.h"
#include "support/text_file.h"
#include "support/yaml_limits.h"
#include "support/yaml_scalars.h"

namespace waferloom {

struct YamlValue::Document {
  /// Empty for values from flags and from code.
  std::string fileName;
  std::set<std::string> remarksMade;
  /// By their position in the text.
  std::set<std::pair<int, YAML::NodeType::value>> checkedNodes;
};

namespace {

using Entries = YamlValue::Entries;

/// yaml-cpp takes the end of the text for the end of a quote. With this comment appended, such a value shows itself.
constexpr std::string_view kEndMark = "#waferloom:end-of-text";

const YamlValue* lookUp(const Entries& entries, std::string_view key) {
  const auto entry = std::ranges::find(entries, key, &Entries::value_type::first);
  return entry == entries.end() ? nullptr : &entry->second;
}

std::string suggestionFor(const std::string& name, const std::vector<std::string>& known) {
  const std::optional<std::string> nearest = nearestName(name, known);
  return nearest ? fmt::format("; did you mean '{}'?", *nearest) : "";
}

bool isKnownTag(const std::string& tag) {
  constexpr std::array kKinds = {"bool", "float", "int", "map", "null", "seq", "str"};
  return tag.size() < 2 ||
         std::ranges::any_of(kKinds, [&](const char* kind) { return tag == std::string("tag:yaml.org,2002:") + kind; });
}

/// YAML 1.1 needs a point before an exponent.
std::string realText(double number) {
  std::string text = std::isfinite(number) ? Settings(number).dump() : fmt::to_string(number);
  if (const size_t exponent = text.find('e'); exponent != std::string::npos && text.find('.') == std::string::npos)
    text.insert(exponent, ".0");
  return text;
}

/// What editors and web pages put into a file unseen, and the parser's own message does not name.
std::string_view likelyCauseOfSyntaxError(std::string_view text) {
  if (text.find("\n\t") != std::string_view::npos) return "; indent with spaces, not tabs";
  if (text.find("\u00A0") != std::string_view::npos) return "; replace the no-break spaces with plain ones";
  if (text.starts_with("```")) return "; remove the Markdown fence around it";
  return "";
}

void emit(YAML::Emitter& yaml, const Settings& value) {
  if (value.is_structured()) {
    if (value.empty() || (value.is_array() && std::ranges::all_of(value, &Settings::is_number))) yaml << YAML::Flow;
    yaml << (value.is_object() ? YAML::BeginMap : YAML::BeginSeq);
    for (const auto& [key, item] : value.items()) {
      if (value.is_object()) yaml << key;
      emit(yaml, item);
    }
    yaml << (value.is_object() ? YAML::EndMap : YAML::EndSeq);
  } else if (value.is_string()) {
    const auto& text = value.get_ref<const std::string&>();
    if (parseYamlBoolean(text) || parseYamlNumber(text)) yaml << YAML::DoubleQuoted;
    yaml << text;
  } else if (value.is_null()) {
    yaml << YAML::LowerNull << YAML::Null;
  } else {
    yaml << (value.is_number_float() ? realText(value) : value.dump());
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

YamlValue::YamlValue(const YAML::Node& node, std::shared_ptr<Document> document, std::string path, int line)
    : node_(std::make_shared<const YAML::Node>(node)),
      document_(std::move(document)),
      path_(std::move(path)),
      line_(line),
      offset_(node.Mark().pos) {}

YamlValue YamlValue::load(const std::filesystem::path& path, Mistakes* mistakes) {
  return parse(readText(path, kLargestYamlBytes), path.string(), mistakes);
}

YamlValue YamlValue::parse(const std::string& text, const std::string& fileName, Mistakes* mistakes) {
  std::vector<YAML::Node> documents;
  try {
    const std::string marked = fmt::format("{}\n{}\n", text, kEndMark);
    requireModestYaml(marked, fileName);
    documents = YAML::LoadAll(marked);
  } catch (const YAML::Exception& error) {
    fail(Status::InvalidInput, "{}:{}: not valid YAML: {}{}", fileName,
         std::min<int64_t>(error.mark.line, std::ranges::count(text, '\n')) + 1, printable(error.msg),
         likelyCauseOfSyntaxError(text));
  }
  const auto isFilled = [](const YAML::Node& document) { return !document.IsNull(); };
  if (std::ranges::count_if(documents, isFilled) > 1)
    fail(Status::InvalidInput, "{}: holds several YAML documents; keep one", fileName);
  const auto filled = std::ranges::find_if(documents, isFilled);
  YamlValue root(filled == documents.end() ? YAML::Node() : *filled, std::make_shared<Document>(fileName), "", 1);
  Mistakes own;
  root.checkKeysAndTags(mistakes != nullptr ? *mistakes : own);
  own.raise();
  return root;
}

void YamlValue::checkKeysAndTags(Mistakes& mistakes) const {
  if (!document_->checkedNodes.emplace(node_->Mark().pos, node_->Type()).second) return;
  if (node_->Scalar().find(kEndMark) != std::string::npos) invalid("not valid YAML: this quote is never closed");
  if (!isKnownTag(node_->Tag()))
    mistakes.attempt([&] { invalid(fmt::format("has the tag {}, but a config is plain data", node_->Tag())); });
  if (isList())
    for (const YamlValue& item : items()) item.checkKeysAndTags(mistakes);
  if (!isMap()) return;
  std::map<std::string, int> lines;
  for (const auto& entry : *node_) {
    if (entry.first.Scalar().find(kEndMark) != std::string::npos)
      child(entry.first, "a key", entry.first.Mark().line + 1).checkKeysAndTags(mistakes);
    const YamlValue value = child(entry.second, entry.first.Scalar(), entry.first.Mark().line + 1);
    const auto [first, isNew] = lines.try_emplace(entry.first.Scalar(), value.line_);
    const std::string repeat = fmt::format("given twice, on lines {} and {}; keep one", first->second, value.line_);
    if (!isNew && first->first != "<<") mistakes.attempt([&] { value.invalid(repeat); });
    value.checkKeysAndTags(mistakes);
  }
}

YamlValue YamlValue::fromFlag(const std::string& flag, const std::string& text) {
  return {YAML::Node(text), std::make_shared<Document>(), flag, 0};
}

YamlValue YamlValue::fromSettings(const Settings& settings, const std::string& origin) {
  return {YAML::Load(toYamlText(settings)), std::make_shared<Document>(), origin, 0};
}

YamlValue YamlValue::replacedBy(const Settings& settings) const {
  return {YAML::Load(toYamlText(settings)), document_, path_, line_};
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
  YamlValue mapping(YAML::Node(YAML::NodeType::Map), document_, path_, line_);
  mapping.offset_ = offset_;
  mapping.assembledEntries_ = std::make_shared<const Entries>(std::move(entries));
  return mapping;
}

YamlValue YamlValue::listOf(std::vector<YamlValue> items) const {
  YamlValue list(YAML::Node(YAML::NodeType::Sequence), document_, path_, line_);
  list.assembledItems_ = std::make_shared<const std::vector<YamlValue>>(std::move(items));
  return list;
}

YamlValue YamlValue::child(const YAML::Node& node, const std::string& key, int line) const {
  return {node, document_, fmt::format("{}{}{:.120}", path_, path_.empty() ? "" : ".", key), line};
}

YamlValue YamlValue::absentChild(const std::string& key) const { return child(YAML::Node(), key, line_); }

bool YamlValue::isNull() const { return node_->IsNull(); }
bool YamlValue::isList() const { return node_->IsSequence(); }
bool YamlValue::isMap() const { return node_->IsMap(); }

std::string YamlValue::scalar(std::string_view expected) const {
  if (isNull()) invalid(fmt::format("expected {}, found nothing", expected));
  if (!node_->IsScalar()) invalid(fmt::format("expected {}, found a {}", expected, isList() ? "list" : "mapping"));
  return node_->Scalar();
}

std::string YamlValue::text() const { return scalar("text"); }

bool YamlValue::isQuoted() const { return node_->Tag() == "!" || node_->Tag().ends_with(":str"); }

bool YamlValue::boolean() const {
  const std::string word = lowerCase(scalar("true or false"));
  // These are no booleans to YAML, but Model Zoo's fields convert them.
  if (word == "1" || word == "y" || word == "0" || word == "n") return word == "1" || word == "y";
  const std::optional<bool> value = parseYamlBoolean(word);
  if (!value) invalid(fmt::format("expected true or false, found '{}'", text()));
  return *value;
}

std::optional<int64_t> YamlValue::wholeNumber() const {
  const std::optional<int64_t> decimal = parseInteger(text());
  if (const bool isPlainInFile = !isQuoted() && !document_->fileName.empty(); !isPlainInFile) return decimal;
  const std::optional<int64_t> value = parseYamlInteger(text());
  if (value && decimal && value != decimal) warn(fmt::format("{} is octal, so it means {}", text(), *value));
  return value;
}

int64_t YamlValue::integer(int64_t lowest, int64_t highest) const {
  const std::string digits = scalar("a whole number");
  std::optional<int64_t> value = wholeNumber();
  if (const std::optional<double> real = parseNumber(digits);
      !value && real && *real == std::floor(*real) && std::abs(*real) < 0x1p53)
    value = static_cast<int64_t>(*real);
  if (!value) invalid(fmt::format("expected a whole number, found '{}'", digits));
  if (*value < lowest) invalid(fmt::format("must be at least {}, found {}", lowest, *value));
  if (*value > highest) invalid(fmt::format("must be at most {}, found {}", highest, *value));
  return *value;
}

double YamlValue::number(const Bounds& bounds) const {
  std::optional<double> value = parseNumber(scalar("a number"));
  if (const std::optional<int64_t> whole = wholeNumber()) value = static_cast<double>(*whole);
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
  invalid(fmt::format("'{}' is not one of {}{}", name, fmt::join(supported, ", "), suggestionFor(name, supported)));
}

std::vector<YamlValue> YamlValue::items() const {
  if (!isList()) return {*this};
  if (assembledItems_) return *assembledItems_;
  std::vector<YamlValue> items;
  for (const YAML::Node& item : *node_)
    items.push_back({item, document_, fmt::format("{}[{}]", path_, items.size()), item.Mark().line + 1});
  return items;
}

Entries YamlValue::entries() const { return assembledEntries_ ? *assembledEntries_ : mergedEntries(); }

std::optional<YamlValue> YamlValue::find(const std::string& key) const {
  const Entries all = isMap() ? entries() : Entries();
  const YamlValue* value = lookUp(all, key);
  return value == nullptr || value->isNull() ? std::nullopt : std::optional(*value);
}

Entries YamlValue::mergedEntries() const {
  if (isNull()) return {};
  if (!isMap())
    invalid(fmt::format("expected a mapping of keys to values{}", likelyCauseOfSyntaxError(node_->Scalar())));
  Entries merged;
  std::set<std::string> keys;
  const auto add = [&](const std::string& key, const YamlValue& value) {
    if (keys.insert(key).second) merged.emplace_back(key, value);
    if (std::ssize(merged) > kMostYamlKeysPerMapping)
      invalid(fmt::format("has more than {} keys", withCommas(kMostYamlKeysPerMapping)));
  };
  std::vector<YamlValue> bases;
  for (const auto& entry : *node_) {
    const int line = entry.first.Mark().line + 1;
    const std::string key = YamlValue(entry.first, document_, path_, line).scalar("a name as key");
    if (key == "<<") {
      std::ranges::move(YamlValue(entry.second, document_, path_, line).items(), std::back_inserter(bases));
    } else {
      add(key, child(entry.second, key, line));
    }
  }
  for (YamlValue& base : bases) {
    base.path_ = path_;
    for (const auto& [key, value] : base.mergedEntries()) add(key, value);
  }
  return merged;
}

std::pair<std::string, YamlValue> YamlValue::onlyEntry() const {
  if (!isMap() || entries().size() != 1) invalid("expected one name with its arguments, as in `Name: {key: value}`");
  return entries().front();
}

Settings YamlValue::toSettings() const {
  Settings value;
  if (isMap()) {
    value = Settings::object();
    for (const auto& [key, entry] : entries()) value[key] = entry.toSettings();
  } else if (isList()) {
    value = Settings::array();
    for (const YamlValue& item : items()) value.push_back(item.toSettings());
  } else if (!isNull()) {
    value = text();
    if (isQuoted()) return value;
    if (const std::optional<double> real = parseNumber(text()); real && std::isfinite(*real)) value = *real;
    if (const std::optional<int64_t> whole = wholeNumber()) value = *whole;
    if (const std::optional<bool> truth = parseYamlBoolean(text())) value = *truth;
  }
  return value;
}

std::string YamlValue::place() const {
  if (document_->fileName.empty()) return path_;
  return fmt::format("{}:{}{}{}", document_->fileName, line_, path_.empty() ? "" : ": ", path_);
}

std::string YamlValue::identityOf(std::string_view remark) const {
  if (line_ > 0 && isMap()) return fmt::format("{}@{} {}", document_->fileName, offset_, remark);
  return fmt::format("{}:{} {} {}", document_->fileName, line_, line_ == 0 ? path_ : path_.substr(path_.rfind('.') + 1),
                     remark);
}

void YamlValue::refuse(Status status, std::string_view reason) const {
  throw InputErrors({{status, printable(fmt::format("{}: {:.4000}", place(), reason)), document_->fileName, line_,
                      identityOf(reason)}});
}

void YamlValue::unknownKey(const std::string& key, const std::vector<std::string>& known) const {
  invalid("unknown key" + suggestionFor(key, known));
}

void YamlValue::notice(std::string_view text) const {
  if (document_->remarksMade.insert(identityOf(text)).second) spdlog::info("{}: {}", printable(place()), text);
}

void YamlValue::warn(std::string_view text) const {
  if (document_->remarksMade.insert(identityOf(text)).second) spdlog::warn("{}: {}", printable(place()), text);
}

std::optional<YamlValue> YamlMap::find(const std::string& key) {
  knownKeys_.push_back(key);
  return value_.find(key);
}

YamlValue YamlMap::require(const std::string& key) {
  if (std::optional<YamlValue> value = find(key)) return *value;
  if (const YamlValue* empty = lookUp(entries_, key)) empty->invalid("needs a value");
  std::vector<std::string> unclaimed;
  for (const auto& [name, value] : entries_)
    if (std::ranges::count(knownKeys_, name) == 0) unclaimed.push_back(name);
  const std::optional<std::string> typo = nearestName(key, unclaimed);
  value_.invalid(fmt::format("'{}' is missing{}", key, typo ? fmt::format(" (is '{}' meant to be it?)", *typo) : ""));
}

void YamlMap::finish() const {
  for (const auto& [key, value] : entries_)
    if (std::ranges::count(knownKeys_, key) == 0) value.unknownKey(key, knownKeys_);
}

}  // namespace waferloom
