#include "runtime/report/report_file.h"

#include <spdlog/spdlog.h>

#include "runtime/report/json.h"
#include "runtime/report/report.h"
#include "runtime/report/views/page.h"
#include "support/files.h"
#include "support/json_limits.h"
#include "support/text.h"

namespace waferloom {
namespace {

/// Each key of an object and each row of a list gets a line, for `grep` and `diff`.
void appendLines(std::string& text, const Json& value, size_t depth) {
  const bool hasRows = value.is_array() && !value.empty() && value.front().is_structured();
  if (!hasRows && (!value.is_object() || value.empty())) {
    text += toLine(value);
    return;
  }
  text += hasRows ? '[' : '{';
  for (auto item = value.begin(); item != value.end(); ++item) {
    text.append(item == value.begin() ? "\n" : ",\n").append(depth + 1, ' ');
    if (hasRows) {
      text += toLine(*item);
    } else {
      appendLines(text.append(toLine(item.key())).append(": "), *item, depth + 1);
    }
  }
  text.append("\n").append(depth, ' ') += hasRows ? ']' : '}';
}

}  // namespace

std::filesystem::path reportPathOf(const std::filesystem::path& modelDir, const std::string& graph) {
  return modelDir / "report" / (graph + ".json");
}

void saveReport(const Json& report, const std::filesystem::path& path) {
  std::string text;
  appendLines(text, report, 0);
  writeFile(path, text += '\n');
  try {
    writePage(path.parent_path());
  } catch (const Error& error) {
    spdlog::warn("The report has no page: {}", error.what());
  }
}

Json loadReport(const std::filesystem::path& path) {
  const std::string text = readFile(path);
  const auto refuse = [&](const std::string& fault) {
    fail(Status::InvalidInput, "{} {}; copy it again, or compile again to write a new one", path.string(), fault);
  };
  if (const std::optional<std::string> excess = excessOf(text, {.depth = 16, .values = int64_t{1} << 27}))
    refuse(*excess);
  Json report;
  try {
    report = Json::parse(text);
  } catch (const Json::parse_error& error) {
    const std::string_view sound = std::string_view(text).substr(0, error.byte);
    refuse(error.byte > text.size()
               ? fmt::format("is cut short after {} bytes", withCommas(std::ssize(text)))
               : fmt::format("is not JSON in UTF-8 at line {}", withCommas(1 + std::ranges::count(sound, '\n'))));
  } catch (const Json::exception&) {
    refuse("holds a number that is out of range");
  }
  const Json version = report.is_object() ? report.value("version", Json()) : Json();
  if (version.is_number_integer() && version > kReportVersion)
    fail(Status::Unsupported, "{} is a report of version {}, and this waferloom reads version {}; use a newer one",
         path.string(), toLine(version), kReportVersion);
  if (version != kReportVersion || !report.contains("fits")) refuse("is no waferloom report");
  return report;
}

void amendReport(const std::filesystem::path& path, const std::function<void(Json&)>& amend) {
  try {
    Json report = loadReport(path);
    amend(report);
    saveReport(report, path);
  } catch (const Error& error) {
    spdlog::warn("The report stays as it is: {}", error.what());
  } catch (const Json::exception&) {
    spdlog::warn("The report stays as it is: {} has changed since the compile", path.string());
  }
}

}  // namespace waferloom
