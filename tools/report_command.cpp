#include "tools/report_command.h"

#include "runtime/report/report_file.h"
#include "runtime/report/views/comparison.h"
#include "runtime/report/views/exports.h"
#include "runtime/report/views/overview.h"
#include "runtime/report/views/page.h"
#include "runtime/report/views/reading.h"
#include "support/files.h"
#include "support/text.h"

namespace waferloom {
namespace {

/// `place` is a model directory, its `report` folder, or one report.
std::filesystem::path findReport(const std::filesystem::path& place, const std::optional<std::string>& graph) {
  std::error_code ignored;
  if (!exists(place, ignored)) fail(Status::InvalidInput, "there is no {}; give a model directory", place.string());
  if (!is_directory(place, ignored)) return place;
  const std::filesystem::path folder = is_directory(place / "report", ignored) ? place / "report" : place;
  std::vector<std::string> graphs;
  for (const std::filesystem::path& path : reportsIn(folder)) {
    if (!graph || path.stem() == *graph) return path;
    graphs.push_back(path.stem());
  }
  if (graphs.empty())
    fail(Status::InvalidInput, "{} holds no report; `waferloom fit PARAMS.yaml --compile_only -o DIR` writes one",
         place.string());
  fail(Status::InvalidInput, "{} has no report on '{}'; it has {}", folder.string(), *graph, firstFew(graphs));
}

bool isReport(const std::filesystem::path& path) {
  const std::filesystem::path whole = absolute(path);
  return std::ranges::count(reportsIn(whole.parent_path()), whole) > 0;
}

/// A report as it is on disk. Any value in it may be missing or of another type.
struct OpenReport {
  explicit OpenReport(std::filesystem::path file) : path(std::move(file)), json(loadReport(path)) {}

  template <typename View>
  auto read(const View& view) const {
    const auto refuse = [&](std::string_view fault) {
      return Error(Status::InvalidInput, printable(fmt::format("{} is damaged ({}); compile again to write a new one",
                                                               path.string(), fault)));
    };
    try {
      return view(json, path.stem().string());
    } catch (const Json::exception& error) {
      const std::string_view message = error.what();
      throw refuse(message.substr(message.find("] ") + 2));
    } catch (const std::out_of_range& error) {
      throw refuse(error.what());
    }
  }

  std::filesystem::path path;
  Json json;
};

void printLines(const std::vector<std::string>& lines) {
  for (const std::string& line : lines) fmt::print("{}\n", printable(line));
}

/// A report in a folder that cannot be written is still worth reading.
void printPage(const std::function<std::filesystem::path()>& write) {
  try {
    printLines({"", "Page: " + absolute(write()).lexically_normal().string()});
  } catch (const Error& error) {
    printLines({"", fmt::format("No page: {}", error.what())});
  }
}

}  // namespace

ReportCommand::ReportCommand(CLI::App& app)
    : command_(app.add_subcommand("report", "Show where a compile put the model, why it is slow and what to change")) {
  command_->footer("Example: waferloom report model_dir --diff earlier_model_dir --svg floor_plan.svg");
  command_->add_option("dir", place_, "A model directory, its report folder, or one report")
      ->type_name("DIR")
      ->required();
  command_->add_option("--diff", baseline_, "Compare with this baseline, here and in report/diff.html")
      ->type_name("DIR");
  command_->add_option("--graph", graph_, "Such as train or eval (default: train, if there is one)")->type_name("NAME");
  command_->add_option("--svg", svg_, "Write the floor plan")->type_name("FILE");
  command_->add_option("--perfetto", perfetto_, "Write the timeline, for Perfetto")->type_name("FILE");
  command_->add_option("--csv", csv_, "Write the table of modules")->type_name("FILE");
}

Status ReportCommand::run() const {
  const OpenReport report(findReport(place_, graph_));
  if (graph_ && report.path.stem() != *graph_)
    fail(Status::InvalidInput, "--graph {} needs a folder, and {} is one report", *graph_, place_);
  std::vector<std::string> lines = report.read(overviewOf);
  std::optional<OpenReport> baseline;
  Json comparison;
  if (baseline_) {
    baseline.emplace(findReport(*baseline_, report.path.stem()));
    for (const OpenReport* each : {&report, &std::as_const(*baseline)})
      each->read([](const Json& json, const std::string& /*graph*/) { return compareReports(json, json); });
    comparison = compareReports(baseline->json, report.json);
    lines = tabulateComparison(comparison);
    lines.insert(lines.begin(),
                 fmt::format("{} against the baseline {}", report.path.string(), baseline->path.string()));
  }

  // Nothing is written unless all of it can be made.
  std::vector<std::pair<std::filesystem::path, std::string>> files;
  const auto prepare = [&](std::string_view flag, const std::optional<std::string>& path, bool isPossible,
                           const auto& view) {
    if (!path) return;
    if (!isPossible)
      fail(Status::InvalidInput, "{}: {} has nothing to export, since its compile failed", flag, report.path.string());
    if (isReport(*path)) fail(Status::InvalidInput, "{}: {} is a report; choose another file", flag, *path);
    files.emplace_back(*path, report.read(view));
  };
  prepare("--svg", svg_, hasPlan(report.json), toSvg);
  prepare("--perfetto", perfetto_, hasTimes(report.json), toPerfetto);
  prepare("--csv", csv_, hasPlan(report.json),
          [](const Json& json, const std::string& /*graph*/) { return toModuleCsv(json); });
  for (const auto& [path, contents] : files) writeFile(path, contents);

  printLines(lines);
  const std::filesystem::path folder = absolute(report.path).parent_path();
  printPage(
      [&] { return baseline ? writeComparisonPage(baseline->path, report.path, comparison) : refreshPage(folder); });
  for (const auto& [path, contents] : files) printLines({"Wrote " + path.string()});
  return Status::Done;
}

}  // namespace waferloom
