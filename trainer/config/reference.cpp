#include "trainer/config/reference.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

namespace waferloom {
namespace {

using Names = std::vector<std::string>;

std::string inCode(const Names& names) { return fmt::format("`{}`", fmt::join(names, "`, `")); }

/// The section that a field holds, if any, through a list or a choice with null.
const Settings* nestedSection(const Settings& schema) {
  if (schema.value("title", "") == "section" && schema.contains("properties")) return &schema;
  return schema.contains("anyOf") ? nestedSection(schema["anyOf"].front()) : nullptr;
}

class ReferenceWriter {
 public:
  const std::string& text() const { return text_; }

  void heading(const std::string& title, const std::string& lead) {
    text_ += fmt::format("\n## {}\n\n{}\n", title, lead);
  }

  void section(const std::string& title, const std::string& path, const Settings& schema) {
    std::map<std::string, Names> otherKeys;
    const Table table = {title, rowsOf(schema, otherKeys)};
    text_ += fmt::format("\n### {}\n", title);
    if (!schema.value("description", "").empty())
      text_ += fmt::format("\n{}.\n", schema["description"].get<std::string>());
    writeRows(table);
    for (const auto& [status, keys] : otherKeys) text_ += fmt::format("\n{}: {}.\n", status, inCode(keys));
    tables_.push_back(table);
    for (const auto& [key, field] : schema["properties"].items())
      if (const Settings* nested = field.is_object() ? nestedSection(field) : nullptr;
          nested != nullptr && std::ranges::count(sectionsWritten_, *nested) == 0) {
        sectionsWritten_.push_back(*nested);
        const std::string below = fmt::format("{}.{}", path, key);
        section(inCode({below}), below, *nested);
      }
  }

 private:
  struct Row {
    Names spellings;
    std::string text;
    bool operator==(const Row&) const = default;
  };
  struct Table {
    std::string title;
    std::vector<Row> rows;

    bool has(const Row& row) const { return std::ranges::count(rows, row) > 0; }
    bool hasKey(const std::string& key) const {
      return std::ranges::any_of(rows, [&](const Row& row) { return std::ranges::count(row.spellings, key) > 0; });
    }
  };

  static std::vector<Row> rowsOf(const Settings& schema, std::map<std::string, Names>& otherKeys) {
    const Settings& fields = schema["properties"];
    std::vector<Row> rows;
    for (const auto& [key, field] : fields.items()) {
      if (!field.is_object() || field.contains("x-same-as")) continue;
      if (field.contains("x-status")) {
        otherKeys[field["x-status"]].push_back(key);
        continue;
      }
      Names spellings = {key};
      for (const auto& [synonym, other] : fields.items())
        if (other.is_object() && other.value("x-same-as", "") == key) spellings.push_back(synonym);
      const Settings fallback = field.value("default", Settings());
      const std::string shown = fallback.is_string() ? fallback.get<std::string>() : toJsonText(fallback);
      rows.push_back({spellings, fmt::format("| {} | {} | {} | {} |\n", inCode(spellings), field.value("title", ""),
                                             field.value("x-default", fallback.empty() ? "" : inCode({shown})),
                                             field.value("description", ""))});
    }
    return rows;
  }

  /// Of a class that has much in common with an earlier one, only the differences.
  void writeRows(Table table) {
    constexpr ptrdiff_t kWorthReferring = 8;
    const auto shared = [&](const Table& other) {
      return std::ranges::count_if(table.rows, std::bind_front(&Table::has, &other));
    };
    if (const auto like = std::ranges::max_element(tables_, {}, shared);
        like != tables_.end() && shared(*like) >= kWorthReferring) {
      Names lacking;
      for (const Row& row : like->rows)
        if (!table.hasKey(row.spellings.front())) lacking.push_back(row.spellings.front());
      std::erase_if(table.rows, std::bind_front(&Table::has, &*like));
      text_ += fmt::format("\nIt has the keys of {}{}{}\n", like->title.substr(0, like->title.find(',')),
                           lacking.empty() ? "" : ", without " + inCode(lacking),
                           table.rows.empty() ? "." : ". These are new or differ:");
    }
    if (!table.rows.empty()) text_ += "\n| Key | Type | Default | Meaning |\n|---|---|---|---|\n";
    for (const Row& row : table.rows) text_ += row.text;
  }

  std::string text_;
  std::vector<Table> tables_;
  std::vector<Settings> sectionsWritten_;
};

}  // namespace

std::string referenceFrom(const Settings& definitions, const std::string& root) {
  ReferenceWriter writer;
  writer.heading("The run", "A file holds one of these, or a list of phases that each do.");
  writer.section(inCode({root}), root, definitions[root]);
  for (const auto& [kind, choice] : definitions.items()) {
    if (!choice.contains("x-variants")) continue;
    writer.heading(fmt::format("Each {}", kind), choice.contains("x-tag")
                                                     ? fmt::format("{} names it.", inCode({choice["x-tag"]}))
                                                     : "It is written `Name: {keys}`.");
    for (const std::string id : choice["x-variants"]) {
      const Names names = definitions[id]["x-names"];
      writer.section(inCode(names), names.front(), definitions[id]);
    }
  }
  return writer.text();
}

}  // namespace waferloom
