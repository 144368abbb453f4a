#include "runtime/report/views/overview.h"

#include <fmt/ranges.h>

#include <cmath>
#include <ranges>

#include "runtime/report/views/floor_plan.h"
#include "runtime/report/views/reading.h"
#include "runtime/report/views/stage_table.h"
#include "runtime/report/views/summary.h"
#include "support/error.h"
#include "support/text.h"

namespace waferloom {
namespace {

constexpr size_t kRowsShown = 8;
constexpr size_t kModuleLetters = 58;

class Overview {
 public:
  explicit Overview(const Json& report) : report_(report) {}

  std::vector<std::string> write(const std::string& graph) && {
    hasTimes(report_) ? addVerdict(graph) : addFailure(graph);
    addAdvice();
    if (hasStages(report_)) addStages();
    if (hasTimes(report_)) addModules();
    if (hasPlan(report_)) {
      addMemory();
      addFloorPlan();
    }
    return std::move(lines_);
  }

 private:
  template <typename... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    lines_.push_back(fmt::format(format, std::forward<Args>(args)...));
  }
  void section(std::string title) {
    lines_.emplace_back();
    lines_.push_back(std::move(title));
  }
  std::string waferName() const { return report_.at("wafer").at("name"); }

  void addVerdict(const std::string& graph) {
    const Json& estimate = report_.at("estimate");
    const Json& error = estimate.at("error");
    line("'{}' fits on {}", graph, waferName());
    if (const Json why = report_.value("why_strategy", Json()); !why.is_null())
      line("  Auto   chose {}: {}", hasStages(report_) ? "a pipeline" : "weight streaming", why.get<std::string>());
    line("  Batch  {}", describeBatch(report_));
    line("  Rate   {} samples/sec in simulated time, {}", formatRate(estimate.at("samples_per_second")),
         error.is_null()
             ? "error not known"
             : fmt::format("between {} and {} on hardware", formatRate(error.at("samples_per_second").at(0)),
                           formatRate(error.at("samples_per_second").at(1))));
    line("         ({})", error.is_null() ? estimate.at("why_unchecked").get<std::string>()
                                          : fmt::format("up to {} off, {}", formatShare(error.at("relative")),
                                                        error.at("basis").get<std::string>()));
    const double stepSeconds = estimate.at("step_seconds");
    std::vector<std::string> parts;
    for (const auto& [part, seconds] : estimate.at("seconds").items())
      if (seconds > 0)
        parts.push_back(fmt::format("{} {}", part == "off_wafer" ? "off wafer" : part,
                                    formatShare(seconds.get<double>() / stepSeconds)));
    line("  Bound  by {}, at {} of peak", describeBound(estimate), formatShare(estimate.at("utilization")));
    line("  Step   {}: {}", formatSeconds(stepSeconds), fmt::join(parts, ", "));
    for (const Json& program : report_.at("programs"))
      if (program.contains("simulated_cycles"))
        line("  Count  '{}' took {} cycles on the cycle engine; {} were estimated",
             program.at("name").get<std::string>(), withCommas(program.at("simulated_cycles")),
             withCommas(std::llround(program.at("estimated_cycles").get<double>())));
    if (!report_.contains("losses")) return;
    const std::vector<int64_t> steps = report_.at("losses").at("train").at("steps");
    const std::vector<double> losses = report_.at("losses").at("train").at("values");
    if (steps.empty() || steps.size() != losses.size()) throw std::out_of_range("its losses do not match their steps");
    const auto point = [&](size_t index) {
      return fmt::format("{:.5f} at step {}", losses[index], withCommas(steps[index]));
    };
    line("  Loss   {}{}", steps.size() > 1 ? point(0) + ", " : "", point(steps.size() - 1));
  }

  void addFailure(const std::string& graph) {
    if (hasPlan(report_)) {
      const Json& sram = report_.at("sram");
      const GridSize size = {report_.at("rectangle").at("width"), report_.at("rectangle").at("height")};
      line("'{}' does not fit on {} PEs of {}", graph, toString(size), waferName());
      line("  With a micro-batch of {}{}, a PE needs {} bytes of SRAM and has {}",
           withCommas(report_.at("micro_batch_size")),
           report_.at("micro_batch_trials").size() > 1 ? ", which came nearest" : "",
           withCommas(sram.at("peak_bytes_per_pe")), withCommas(sram.at("limit_bytes_per_pe")));
      return;
    }
    const bool isMisfit = report_.at("exit_status") == static_cast<int>(Status::DoesNotFit);
    line("'{}' {} {}", graph, isMisfit ? "does not fit on" : "did not compile for", waferName());
    const std::string reason = report_.at("reason");
    for (const auto part : std::views::split(reason, '\n')) line("  {}", std::string_view(part.begin(), part.end()));
  }

  void addAdvice() {
    if (!report_.at("advice").empty()) section("Advice");
    for (const Json& advice : report_.at("advice")) line("  {}", describeAdvice(advice));
  }

  void addStages() {
    section("Pipeline: " + describeStages(report_));
    line("  Rates are in samples/sec of simulated time; {}", describeBottleneck(report_));
    for (const std::string& row : tabulateStages(report_)) line("  {}", row);
    lines_.emplace_back();
    for (const std::string& row : drawStages(report_)) line("  {}", row);
  }

  void addModules() {
    static constexpr const char* kRow = "  {:<{}}  {:>10}  {:>6}  {:>7}  {:>11}  {:>7}  {:>11}";
    section("Costliest modules (simulated time; shares of the step, then of the module)");
    line(kRow, "", kModuleLetters, "per step", "share", "compute", "collectives", "streams", "lower bound");
    const std::vector<const Json*> modules = costliestModules(report_);
    for (const Json* module : modules | std::views::take(kRowsShown)) {
      const double seconds = module->at("step_seconds");
      const auto part = [&](const char* key) {
        return formatShare(module->at(key).get<double>() / std::max(1.0, module->at("exposed_cycles").get<double>()));
      };
      line(kRow, shortened(module->at("name"), kModuleLetters), kModuleLetters, formatSeconds(seconds),
           formatShare(seconds / report_.at("estimate").at("step_seconds").get<double>()), part("compute_cycles"),
           part("collective_cycles"), part("stream_cycles"), part("lower_bound_cycles"));
    }
    if (modules.size() > kRowsShown) line("  and {} more", modules.size() - kRowsShown);
  }

  void addMemory() {
    const Json& sram = report_.at("sram");
    const Json& peak = sram.at("peak");
    section(fmt::format(
        "Fullest memory: {} of {} bytes per PE ({})", withCommas(sram.at("peak_bytes_per_pe")),
        withCommas(sram.at("limit_bytes_per_pe")),
        formatShare(sram.at("peak_bytes_per_pe").get<double>() / sram.at("limit_bytes_per_pe").get<double>())));
    std::vector<std::string> kinds;
    for (const auto& [kind, bytes] : peak.at("bytes_per_pe").items()) kinds.push_back(kind + " " + withCommas(bytes));
    line("  {}", fmt::join(kinds, ", "));
    const Json& alive = peak.at("tensors");
    for (size_t i = 0; i < std::min(alive.size(), kRowsShown / 2); ++i) {
      const Json& tensor = report_.at("tensors").at(alive.at(i).get<size_t>());
      line("  {:>9}  {:<11}  {:<{}}  {}", withCommas(tensor.at("bytes_per_pe")), tensor.at("kind").get<std::string>(),
           shortened(tensor.at("module"), kModuleLetters), kModuleLetters, tensor.at("type").get<std::string>());
    }
    if (alive.size() > kRowsShown / 2)
      line("  and {} more tensors", withCommas(static_cast<int64_t>(alive.size() - kRowsShown / 2)));
  }

  /// The wafer beside its rectangle.
  void addFloorPlan() {
    constexpr GridSize kWaferCells = {14, 10};
    const FloorPlan plan(report_, {32, kWaferCells[kY]});
    section(fmt::format("Floor plan: {} PEs (#) of {}; beside it, {} in tenths{}", toString(plan.rectangle.size),
                        toString(plan.wafer), plan.meaning, hasTimes(report_) ? "" : " (! is too much)"));
    for (int64_t row = 0; row < kWaferCells[kY]; ++row) {
      std::string text = "  ";
      for (int64_t column = 0; column < kWaferCells[kX]; ++column) {
        const Rectangle cell = {{column * plan.wafer[kX] / kWaferCells[kX], row * plan.wafer[kY] / kWaferCells[kY]}};
        text += plan.rectangle.encloses(cell) ? '#' : '.';
      }
      for (int64_t column = 0; row < plan.cells[kY] && column < plan.cells[kX]; ++column) {
        const double share = plan.at(column, row);
        text.append(column == 0 ? "    " : "") +=
            share <= 1 ? static_cast<char>('0' + std::clamp(10 * share, 0.0, 9.0)) : '!';
      }
      lines_.push_back(text);
    }
  }

  const Json& report_;
  std::vector<std::string> lines_;
};

}  // namespace

std::vector<std::string> overviewOf(const Json& report, const std::string& graph) {
  return Overview(report).write(graph);
}

}  // namespace waferloom
