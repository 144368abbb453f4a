#include "runtime/report/views/comparison.h"

#include <fmt/format.h>

#include <cmath>
#include <map>

#include "runtime/report/views/reading.h"
#include "support/text.h"

namespace waferloom {
namespace {

struct Figure {
  const char* name;
  const char* pointer;
  std::string (*format)(const Json&);
  /// Whether more is better (1) or worse (-1). Only such figures get a relative change.
  int sense = 0;
  /// Then it is neither, unless both steps have as many samples.
  bool growsWithTheBatch = false;
};

std::string asWords(const Json& value) {
  std::string words = value;
  std::ranges::replace(words, '_', ' ');
  return words;
}
std::string asName(const Json& value) { return value; }
std::string asYesOrNo(const Json& value) { return value.get<bool>() ? "yes" : "no"; }
std::string asCount(const Json& value) { return withCommas(value); }
std::string asRate(const Json& value) { return formatRate(value); }
std::string asTime(const Json& value) { return formatSeconds(value); }
std::string asShare(const Json& value) { return formatShare(value); }
std::string asBytes(const Json& value) { return formatBytes(value); }
std::string asSize(const Json& value) {
  return fmt::format("{}x{}", value.at("width").get<int64_t>(), value.at("height").get<int64_t>());
}

constexpr std::array kFigures = {
    Figure{"fits", "/fits", asYesOrNo},
    Figure{"samples/sec (simulated)", "/estimate/samples_per_second", asRate, 1},
    Figure{"bound by", "/estimate/bound_by", asWords},
    Figure{"share of peak", "/estimate/utilization", asShare},
    Figure{"step", "/estimate/step_seconds", asTime, -1, true},
    Figure{"step: compute", "/estimate/seconds/compute", asTime, -1, true},
    Figure{"step: collectives", "/estimate/seconds/collectives", asTime, -1, true},
    Figure{"step: streams", "/estimate/seconds/streams", asTime, -1, true},
    Figure{"step: off wafer", "/estimate/seconds/off_wafer", asTime, -1, true},
    Figure{"step: idle stages", "/estimate/seconds/idle", asTime, -1, true},
    Figure{"step: tree", "/estimate/seconds/tree", asTime, -1, true},
    Figure{"step: fixed", "/estimate/seconds/fixed", asTime, -1, true},
    Figure{"SRAM bytes per PE", "/sram/peak_bytes_per_pe", asCount, -1},
    Figure{"spilled for each batch", "/sram_savings/spilled_bytes", asBytes, -1, true},
    Figure{"products recomputed", "/sram_savings/recomputed_share", asShare},
    Figure{"external memory", "/external_memory/bytes", asBytes, -1},
    Figure{"wafer", "/wafer/name", asName},
    Figure{"strategy", "/strategy", asWords},
    Figure{"systems", "/num_csx", asCount},
    Figure{"rectangle", "/rectangle", asSize},
    Figure{"batch", "/batch_size", asCount},
    Figure{"micro-batch", "/micro_batch_size", asCount},
    Figure{"batches a step", "/grad_accum_steps", asCount},
    Figure{"precision", "/precision", asName},
};

Json compareFigure(const Figure& figure, const Json& baseline, const Json& report) {
  const Json::json_pointer pointer(figure.pointer);
  const Json before = baseline.value(pointer, Json());
  const Json after = report.value(pointer, Json());
  const auto textOf = [&](const Json& value) { return value.is_null() ? "-" : figure.format(value); };
  const bool differs = textOf(before) != textOf(after);
  const bool hasRatio = differs && figure.sense != 0 && before.is_number() && after.is_number() && before > 0;
  const bool isFair = !figure.growsWithTheBatch || (baseline.at("batch_size") == report.at("batch_size") &&
                                                    baseline.at("grad_accum_steps") == report.at("grad_accum_steps"));
  return {{"name", figure.name},
          {"baseline", textOf(before)},
          {"value", textOf(after)},
          {"differs", differs},
          {"change", hasRatio ? Json(after.get<double>() / before.get<double>() - 1) : Json()},
          {"sense", isFair ? figure.sense : 0}};
}

/// What a module lacks on one side is null there.
std::map<std::string, Json> pairModules(const Json& baseline, const Json& report) {
  std::map<std::string, Json> rows;
  const Json absent = {{"step_seconds", nullptr}, {"peak_bytes_per_pe", nullptr}, {"split", nullptr}};
  for (const auto& [side, whole] : {std::pair("baseline", &baseline), std::pair("value", &report)}) {
    if (!hasPlan(*whole)) continue;
    for (const Json& module : whole->at("modules")) {
      const std::string name = module.at("name");
      const Json* kernel = mainKernelOf(*whole, module);
      rows.try_emplace(name, Json{{"name", name}, {"baseline", absent}, {"value", absent}}).first->second[side] = {
          {"step_seconds", module.value("step_seconds", Json())},
          {"peak_bytes_per_pe", module.at("peak_bytes_per_pe")},
          {"split", kernel != nullptr ? Json(describeSplit(*kernel)) : Json()}};
    }
  }
  return rows;
}

double changeIn(const Json& row, const char* key) {
  const auto on = [&](const char* side) { return row[side][key].is_null() ? 0 : row[side][key].get<double>(); };
  return on("value") - on("baseline");
}

}  // namespace

Json compareReports(const Json& baseline, const Json& report) {
  Json figures = Json::array();
  for (const Figure& figure : kFigures) figures.push_back(compareFigure(figure, baseline, report));

  // Times can be compared only if both have them.
  const char* key = hasTimes(baseline) && hasTimes(report) ? "step_seconds" : "peak_bytes_per_pe";
  std::vector<Json> modules;
  for (auto& [name, row] : pairModules(baseline, report)) {
    const double change = changeIn(row, key);
    if (change == 0 && row["baseline"]["split"] == row["value"]["split"]) continue;
    row["change"] = change;
    modules.push_back(std::move(row));
  }
  std::ranges::stable_sort(modules, std::greater(),
                           [](const Json& row) { return std::abs(row["change"].get<double>()); });
  return {{"figures", std::move(figures)}, {"modules_by", key}, {"modules", std::move(modules)}};
}

std::vector<std::string> tabulateComparison(const Json& comparison) {
  static constexpr const char* kRow = "  {:<{}}  {:>16}  {:>16}  {:>11}";
  constexpr size_t kNameLetters = 58;
  constexpr size_t kMostModules = 10;
  std::vector<std::string> lines = {fmt::format(kRow, "", kNameLetters, "baseline", "this", "change")};
  for (const Json& figure : comparison["figures"]) {
    if (!figure["differs"]) continue;
    lines.push_back(
        fmt::format(kRow, figure["name"].get<std::string>(), kNameLetters, figure["baseline"].get<std::string>(),
                    figure["value"].get<std::string>(),
                    figure["change"].is_null() ? "" : fmt::format("{:+.1f}%", 100 * figure["change"].get<double>())));
  }
  std::vector<Json> modules;
  std::ranges::copy_if(comparison["modules"], std::back_inserter(modules),
                       [](const Json& row) { return row["change"] != 0; });
  if (lines.size() == 1 && modules.empty()) return {"  No figure and no module's cost differs."};
  if (modules.empty()) return lines;

  const std::string key = comparison["modules_by"];
  const auto format = [&](const Json& value) {
    if (value.is_null()) return std::string("-");
    return key == "step_seconds" ? formatSeconds(value) : withCommas(value);
  };
  lines.emplace_back();
  lines.emplace_back(key == "step_seconds" ? "Modules that changed most (simulated time per step)"
                                           : "Modules that changed most (bytes per PE at the peak)");
  for (size_t i = 0; i < std::min(modules.size(), kMostModules); ++i) {
    const Json& row = modules[i];
    const double change = row["change"];
    lines.push_back(fmt::format(kRow, shortened(row["name"], kNameLetters), kNameLetters, format(row["baseline"][key]),
                                format(row["value"][key]), (change < 0 ? "-" : "+") + format(std::abs(change))));
  }
  if (modules.size() > kMostModules) lines.push_back(fmt::format("  and {} more", modules.size() - kMostModules));
  return lines;
}

}  // namespace waferloom
