#include "zoo/data/csv_rows.h"

#include <fmt/ranges.h>
#include <llvm/ADT/ArrayRef.h>
#include <llvm/Support/ConvertUTF.h>

#include <charconv>
#include <cmath>
#include <ranges>
#include <set>
#include <sstream>

#include "support/text.h"
#include "support/text_file.h"
#include "zoo/data/shards.h"

namespace waferloom::zoo {
namespace {

constexpr int64_t kRowsPerBookmark = 256;
constexpr int64_t kLargestListBytes = 16 << 20;

/// Absent if a quote is left open.
std::optional<std::vector<std::string>> splitCells(std::string_view line) {
  std::vector<std::string> cells(1);
  bool isQuoted = false;
  line = trimmed(line);
  for (size_t i = 0; i < line.size(); ++i) {
    if (line[i] == '"' && isQuoted && line.substr(i).starts_with("\"\"")) {
      cells.back() += line[i++];
    } else if (line[i] == '"' && (isQuoted || cells.back().empty())) {
      isQuoted = !isQuoted;
    } else if (line[i] == ',' && !isQuoted) {
      cells.emplace_back();
    } else {
      cells.back() += line[i];
    }
  }
  return isQuoted ? std::nullopt : std::optional(cells);
}

/// Takes what follows a backslash off the front.
std::string takeEscape(std::string_view& text) {
  const std::map<char, char> letters = {{'n', '\n'}, {'r', '\r'}, {'t', '\t'}};
  const std::map<char, size_t> hexDigits = {{'x', 2}, {'u', 4}, {'U', 8}};
  const char kind = text.front();
  text.remove_prefix(1);
  if (!hexDigits.contains(kind)) return {letters.contains(kind) ? letters.at(kind) : kind};
  const std::string_view digits = text.substr(0, hexDigits.at(kind));
  text.remove_prefix(digits.size());
  llvm::UTF32 codePoint = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), codePoint, 16);
  std::string encoded;
  llvm::convertUTF32ToUTF8String(llvm::ArrayRef<llvm::UTF32>(codePoint), encoded);
  return encoded;
}

/// Takes a string or a bare word off the front. Absent if a string does not end.
std::optional<std::string> takeItem(std::string_view& text) {
  const char quote = text.front();
  if (quote != '\'' && quote != '"') {
    const std::string_view word = text.substr(0, text.find(','));
    text.remove_prefix(word.size());
    return std::string(trimmed(word));
  }
  std::string item;
  for (text.remove_prefix(1); !text.empty();) {
    const char letter = text.front();
    text.remove_prefix(1);
    if (letter == quote) return item;
    item += letter == '\\' && !text.empty() ? takeEscape(text) : std::string(1, letter);
  }
  return std::nullopt;
}

TextFile openCsv(const std::filesystem::path& path) {
  if (std::error_code ignored; !is_regular_file(path, ignored))
    fail(Status::InvalidInput, "cannot read {}, which meta.dat lists: there is no such file", printable(path.string()));
  return TextFile(path);
}

/// Passes over blank lines.
std::optional<std::string> readRow(TextFile& file) {
  std::optional<std::string> line = file.readLine();
  while (line && trimmed(*line).empty()) line = file.readLine();
  return line;
}

}  // namespace

std::vector<std::string> CsvRow::items(const std::string& column, bool areQuoted) const {
  if (!cells.contains(column))
    fail(Status::InvalidInput, "{} has no column '{}'; it has {}", place, column,
         printable(fmt::to_string(fmt::join(std::views::keys(cells), ", "))));
  std::string_view text = trimmed(cells.at(column));
  const auto refuse = [&] {
    fail(Status::InvalidInput, "{}: '{}' is no list of {}: {:.40}", place, column,
         areQuoted ? "quoted strings" : "numbers", printable(cells.at(column)));
  };
  if (text.empty() || text.starts_with('[') != text.ends_with(']')) refuse();
  if (text.starts_with('[')) text = text.substr(1, text.size() - 2);
  std::vector<std::string> found;
  while (!(text = trimmed(text)).empty()) {
    if (areQuoted != (text.front() == '\'' || text.front() == '"')) refuse();
    const std::optional<std::string> item = takeItem(text);
    text = trimmed(text);
    if (!item || (!text.empty() && text.front() != ',')) refuse();
    found.push_back(item.value_or(""));
    text.remove_prefix(text.empty() ? 0 : 1);
  }
  return found;
}

std::vector<int64_t> CsvRow::integers(const std::string& column) const {
  std::vector<int64_t> numbers;
  for (const std::string& item : items(column, /*areQuoted=*/false)) {
    const double number =
        item == "True" || item == "False" ? static_cast<double>(item == "True") : parseNumber(item).value_or(0.5);
    if (number != std::floor(number) || std::abs(number) > 0x1p53)
      fail(Status::InvalidInput, "{}: '{}' has '{:.40}', where a whole number is needed", place, column,
           printable(item));
    numbers.push_back(static_cast<int64_t>(number));
  }
  return numbers;
}

CsvRows::CsvRows(const std::vector<YamlValue>& folders) {
  for (const YamlValue& place : folders) {
    const std::filesystem::path list = existingPath(place) / "meta.dat";
    std::istringstream lines(readText(list, kLargestListBytes));
    std::set<std::filesystem::path> listed;
    for (std::string text; std::getline(lines, text);) {
      const std::string_view line = trimmed(text);
      if (line.empty()) continue;
      const size_t gap = line.find_last_of(" \t");
      const int64_t rows = gap == std::string_view::npos ? -1 : parseInteger(line.substr(gap + 1)).value_or(-1);
      if (rows < 0 || rows > YamlValue::kLargestCount)
        fail(Status::InvalidInput, "{} has '{:.60}', where a file's name and its count of rows are needed",
             list.string(), printable(text));
      files_.push_back({fileListedIn(list, trimmed(line.substr(0, gap))), size(), size() + rows});
      listed.insert(files_.back().path.lexically_normal());
      openCsv(files_.back().path);
      // No read would ever count this one's rows.
      if (rows == 0) index(files_.back());
    }
    for (const std::filesystem::path& file : filesWith({".csv", ".dat"}, place))
      if (file.extension() == ".csv" && !listed.contains(file.lexically_normal()))
        place.warn(fmt::format("meta.dat does not list {}, so it is not read", printable(file.string())));
  }
}

const CsvRows::File& CsvRows::fileOf(int64_t row) const {
  return *std::ranges::upper_bound(files_, row, {}, &File::end);
}

std::string CsvRows::placeOf(int64_t row) const {
  return fmt::format("row {} of {}", row - fileOf(row).begin + 1, fileOf(row).path.string());
}

void CsvRows::index(const File& file) {
  TextFile text = openCsv(file.path);
  const std::string header = readRow(text).value_or("");
  if (header.find(',') == std::string::npos && header.find_first_of(";\t") != std::string::npos)
    fail(Status::InvalidInput, "{} has semicolons or tabs between its cells; save it with commas", file.path.string());
  std::vector<int64_t> bookmarks;
  int64_t rows = 0;
  for (int64_t offset = text.offset(); readRow(text); offset = text.offset())
    if (rows++ % kRowsPerBookmark == 0) bookmarks.push_back(offset);
  if (rows != file.end - file.begin)
    fail(Status::InvalidInput, "{} has {} rows, but meta.dat says {}", file.path.string(), rows, file.end - file.begin);
  file.columns = splitCells(header).value_or(std::vector{header});
  file.bookmarks = std::move(bookmarks);
}

CsvRow CsvRows::read(int64_t row) const {
  const File& file = fileOf(row);
  if (file.bookmarks.empty()) index(file);
  TextFile text = openCsv(file.path);
  text.seek(file.bookmarks[(row - file.begin) / kRowsPerBookmark]);
  for (int64_t before = (row - file.begin) % kRowsPerBookmark; before > 0; --before) readRow(text);
  const std::optional<std::string> line = readRow(text);
  const std::optional<std::vector<std::string>> cells = line ? splitCells(*line) : std::nullopt;
  if (!cells || cells->size() != file.columns.size())
    fail(Status::InvalidInput, "{} is cut short, or does not have the header's {} cells between commas", placeOf(row),
         file.columns.size());
  CsvRow found = {placeOf(row)};
  for (size_t i = 0; i < cells->size(); ++i) found.cells[std::string(trimmed(file.columns[i]))] = (*cells)[i];
  return found;
}

}  // namespace waferloom::zoo
