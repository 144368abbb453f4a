#include "runtime/report/views/page.h"

#include <fmt/format.h>
#include <llvm/Support/Base64.h>
#include <zlib.h>

#include <chrono>
#include <fstream>
#include <map>

#include "runtime/report/json.h"
#include "support/error.h"
#include "support/files.h"
#include "support/text.h"

namespace waferloom {
namespace {

using EmbeddedFiles = std::map<std::string_view, std::string_view>;

/// The scripts stay modules, and import each other by these names.
std::string importMap() {
  const EmbeddedFiles scripts = {
#include "runtime/report/page_scripts.inc"
  };
  Json imports;
  for (const auto& [name, text] : scripts)
    imports[fmt::format("report/{}.js", name)] =
        "data:text/javascript;charset=utf-8;base64," + llvm::encodeBase64(text);
  return fmt::format(R"(<script type="importmap">{{"imports": {}}}</script>)", toLine(imports));
}

/// Deflated and in base 64, so that it is small and no name in it can be taken for markup.
std::string pack(std::string_view json) {
  constexpr int kQuickLevel = 2;
  uLongf size = compressBound(json.size());
  std::string deflated(size, '\0');
  if (compress2(reinterpret_cast<Bytef*>(deflated.data()), &size, reinterpret_cast<const Bytef*>(json.data()),
                json.size(), kQuickLevel) != Z_OK)
    throw std::bad_alloc();
  deflated.resize(size);
  return llvm::encodeBase64(deflated);
}

/// The page is written again for each further graph, and the training report is by far the largest.
const std::string& packOnce(std::string_view json) {
  thread_local std::pair<size_t, std::string> latest;
  if (const size_t hash = std::hash<std::string_view>()(json); hash != latest.first) latest = {hash, pack(json)};
  return latest.second;
}

std::string dataBlock(std::string_view role, const std::string& name, std::string_view json, int64_t writtenAt = 0) {
  return fmt::format(
      R"(<script type="application/octet-stream" data-role="{}" data-name="{}" data-written="{}">{}</script>{})", role,
      escapedMarkup(name), writtenAt, name == "train" ? packOnce(json) : pack(json), '\n');
}

std::string reportBlock(const std::filesystem::path& path, const std::string& name) {
  const std::string json = readFile(path);
  const auto written = std::chrono::file_clock::to_sys(last_write_time(path)).time_since_epoch();
  return dataBlock("report", name, json, std::chrono::duration_cast<std::chrono::seconds>(written).count());
}

bool hasNearItsStart(const std::filesystem::path& path, std::string_view text) {
  constexpr size_t kHeadBytes = 1024;
  std::string head(kHeadBytes, '\0');
  std::ifstream(path, std::ios::binary).read(head.data(), kHeadBytes);
  return head.find(text) != std::string::npos;
}

bool isOurPage(const std::filesystem::path& path) { return hasNearItsStart(path, "<title>waferloom report</title>"); }

std::filesystem::path writeWith(const std::string& blocks, std::filesystem::path path) {
  if (std::error_code missing; file_size(path, missing) > 0 && !missing && !isOurPage(path))
    fail(Status::InvalidInput, "{} is some other page; move it away to get the report's", path.string());
  const EmbeddedFiles files = {
#include "runtime/report/page_markup.inc"
#include "runtime/report/page_style.inc"
  };
  std::string page(files.at("index"));
  const auto fill = [&](std::string_view marker, const std::string& text) {
    page.replace(page.find(marker), marker.size(), text);
  };
  fill("<!-- style -->", fmt::format("<style>\n{}</style>", files.at("style")));
  fill("<!-- scripts -->", importMap());
  fill("<!-- reports -->", blocks);
  writeFile(path, page);
  return path;
}

/// Exports and other tools' files may lie in the same folder. A report that is cut short still counts.
bool isLikeAReport(const std::filesystem::path& path) {
  return path.stem() == "train" || path.stem() == "eval" || hasNearItsStart(path, R"("fits")");
}

}  // namespace

std::vector<std::filesystem::path> reportsIn(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> paths;
  std::error_code ignored;
  for (const std::filesystem::directory_entry& entry : std::filesystem::directory_iterator(folder, ignored))
    if (entry.path().extension() == ".json" && entry.is_regular_file(ignored) && isLikeAReport(entry.path()))
      paths.push_back(entry.path());
  std::ranges::sort(paths, {},
                    [](const std::filesystem::path& path) { return std::pair(path.stem() != "train", path); });
  return paths;
}

std::filesystem::path writePage(const std::filesystem::path& folder) {
  std::string blocks;
  for (const std::filesystem::path& path : reportsIn(folder)) blocks += reportBlock(path, path.stem());
  return writeWith(blocks, folder / "index.html");
}

std::filesystem::path refreshPage(const std::filesystem::path& folder) {
  const std::filesystem::path page = folder / "index.html";
  const auto isNewer = [&](const std::filesystem::path& report) {
    return last_write_time(report) > last_write_time(page);
  };
  return isOurPage(page) && std::ranges::none_of(reportsIn(folder), isNewer) ? page : writePage(folder);
}

std::filesystem::path writeComparisonPage(const std::filesystem::path& baseline, const std::filesystem::path& report,
                                          const Json& comparison) {
  const std::string blocks = reportBlock(report, report.stem()) + reportBlock(baseline, "baseline") +
                             dataBlock("comparison", baseline, toLine(comparison));
  return writeWith(blocks, report.parent_path() / "diff.html");
}

}  // namespace waferloom
