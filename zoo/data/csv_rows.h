// Model Zoo's folders of CSV files, whose cells hold Python literals. They are parsed, never evaluated.
#pragma once

#include <filesystem>
#include <map>
#include <vector>

#include "support/yaml.h"

namespace waferloom::zoo {

struct CsvRow {
  /// Such as "row 3 of data/a.csv".
  std::string place;
  std::map<std::string, std::string> cells;

  // The items of a list, or a lone value as a list of one.
  std::vector<std::string> strings(const std::string& column) const { return items(column, /*areQuoted=*/true); }
  std::vector<int64_t> integers(const std::string& column) const;
  std::vector<std::string> items(const std::string& column, bool areQuoted) const;
};

/// The rows of the files that each folder's `meta.dat` lists.
class CsvRows {
 public:
  explicit CsvRows(const std::vector<YamlValue>& folders);

  int64_t size() const { return files_.empty() ? 0 : files_.back().end; }
  CsvRow read(int64_t row) const;
  std::string placeOf(int64_t row) const;

 private:
  struct File {
    std::filesystem::path path;
    int64_t begin = 0;
    int64_t end = 0;
    // Filled on first use.
    mutable std::vector<std::string> columns;
    mutable std::vector<int64_t> bookmarks;
  };

  const File& fileOf(int64_t row) const;
  static void index(const File& file);

  std::vector<File> files_;
};

}  // namespace waferloom::zoo
