#include "tools/bench/tables.h"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "support/text.h"

namespace waferloom::bench {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kResultVersion = 1;

template <typename Value>
Json orNull(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

Json rounded(const std::optional<double>& cycles) { return cycles ? Json(std::llround(*cycles)) : Json(); }

/// Every point has the same keys.
Json fieldsOf(const Sweep& sweep, const Point& point) {
  const Request& request = point.request;
  const Measurement nothing;
  const Measurement& result = point.result ? *point.result : nothing;
  Json fields = {{"version", kResultVersion},
                 {"kernel", request.kernel},
                 {"algorithm", point.result ? result.algorithm : request.algorithm},
                 {"wafer", sweep.wafer},
                 {"engine", sweep.engine == EngineKind::Cycle ? "cycle" : "fast"},
                 {"grid", toString(request.grid)},
                 {"words", orNull(request.words)},
                 {"shape", request.shape ? Json(describeSize(request)) : Json()},
                 {"sparsity", orNull(request.sparsity)}};
  const Json measured = {{"cycles", result.cycles},
                         {"estimated_cycles", rounded(result.estimatedCycles)},
                         {"lower_bound_cycles", static_cast<int64_t>(result.lowerBoundCycles)},
                         {"compute_utilization", orNull(result.computeUtilization)},
                         {"link_utilization", orNull(result.linkUtilization)},
                         {"wavelet_hops", result.counters ? Json(result.counters->waveletHops) : Json()},
                         {"host_seconds", result.hostSeconds},
                         {"total_host_seconds", result.totalHostSeconds},
                         {"total_cpu_seconds", result.totalCpuSeconds},
                         {"correct", orNull(result.isCorrect)}};
  for (const auto& [key, value] : measured.items()) fields[key] = point.result ? value : Json();
  fields["error"] = point.result ? Json() : Json(point.failure);
  return fields;
}

std::string dump(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

std::string csvCell(const Json& value) {
  if (value.is_string()) return csvText(value);
  return value.is_null() ? "" : dump(value);
}

std::string percent(const std::optional<double>& share) { return share ? fmt::format("{:.0f}%", 100 * *share) : "-"; }

std::string estimateError(const Measurement& result) {
  if (!result.estimatedCycles || !result.counters || result.cycles == 0) return "-";
  return fmt::format("{:+.1f}%", 100 * (*result.estimatedCycles / static_cast<double>(result.cycles) - 1));
}

std::string verdict(const Measurement& result) {
  if (!result.isCorrect) return "not checked";
  return *result.isCorrect ? "correct" : "WRONG";
}

std::string describeOne(const Sweep& sweep, const Request& request, const Measurement& result) {
  std::string text = request.kernel;
  if (!result.algorithm.empty()) text += " (" + result.algorithm + ")";
  if (request.words || request.shape) text += " of " + describeSize(request) + (request.words ? " words" : "");
  if (request.sparsity) text += fmt::format(", with {:g}% of the weights zero,", 100 * *request.sparsity);
  text += fmt::format(" on {} PEs of {}\n", toString(request.grid), sweep.wafer);
  const auto line = [&](std::string_view label, const std::string& value) {
    text += fmt::format("  {:<13}{}\n", label, value);
  };
  line("Values", verdict(result) + (result.isCorrect ? "" : "; add a reference function"));
  line("Cycles",
       withCommas(result.cycles) +
           (result.counters ? " (simulated time)" : " (simulated time, estimated: the fast engine counts none)"));
  if (result.estimatedCycles && result.counters)
    line("Estimate", fmt::format("{} ({})", withCommas(std::llround(*result.estimatedCycles)), estimateError(result)));
  line("Lower bound", withCommas(static_cast<int64_t>(result.lowerBoundCycles)));
  if (result.counters) {
    line("Utilisation", fmt::format("{} of the average PE, {} of the busiest link", percent(result.computeUtilization),
                                    percent(result.linkUtilization)));
    line("Traffic", withCommas(result.counters->waveletHops) + " wavelet-hops");
  }
  line("Host time", fmt::format("{} to simulate; {} with lowering and checking", formatSeconds(result.hostSeconds),
                                formatSeconds(result.totalHostSeconds)));
  return text;
}

std::vector<std::string> rowOf(const Point& point) {
  const Request& request = point.request;
  std::vector<std::string> row = {toString(request.grid), describeSize(request), request.algorithm};
  if (request.sparsity) row[1] += fmt::format(", {:g}% zero", 100 * *request.sparsity);
  if (!point.result) {
    row.emplace_back("not run");
    return row;
  }
  const Measurement& result = *point.result;
  if (request.algorithm == kCheapest) row[2] = result.algorithm.empty() ? "-" : "auto: " + result.algorithm;
  row.insert(row.end(),
             {verdict(result), withCommas(result.cycles), withCommas(std::llround(result.estimatedCycles.value_or(0))),
              estimateError(result), withCommas(static_cast<int64_t>(result.lowerBoundCycles)),
              percent(result.computeUtilization), percent(result.linkUtilization), formatSeconds(result.hostSeconds)});
  return row;
}

}  // namespace

std::string toTerminalText(const Sweep& sweep) {
  const Point& first = sweep.points.front();
  if (sweep.points.size() == 1) return describeOne(sweep, first.request, first.result.value());
  constexpr size_t kTextColumns = 4;
  std::vector<std::vector<std::string>> rows = {{"grid", first.request.words ? "words" : "shape", "algorithm", "values",
                                                 "cycles", "estimate", "error", "bound", "PE use", "link use",
                                                 "host time"}};
  std::ranges::transform(sweep.points, std::back_inserter(rows), rowOf);
  std::vector<size_t> widths(rows.front().size());
  for (const std::vector<std::string>& row : rows)
    for (size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size());

  std::string text = fmt::format("{} on {}; cycles are simulated time, {}\n", first.request.kernel, sweep.wafer,
                                 sweep.engine == EngineKind::Cycle ? "counted by the cycle engine" : "estimated");
  for (const std::vector<std::string>& row : rows) {
    std::string line;
    for (size_t column = 0; column < row.size(); ++column)
      line += column < kTextColumns ? fmt::format("{:<{}}  ", row[column], widths[column])
                                    : fmt::format("{:>{}}  ", row[column], widths[column]);
    text += fmt::format("{}\n", trimmed(line));
  }
  return text;
}

std::string toCsv(const Sweep& sweep) {
  std::string text;
  for (const Point& point : sweep.points) {
    std::vector<std::string> keys;
    std::vector<std::string> cells;
    const Json fields = fieldsOf(sweep, point);
    for (const auto& [key, value] : fields.items()) {
      keys.push_back(key);
      cells.push_back(csvCell(value));
    }
    if (text.empty()) text = fmt::format("{}\n", fmt::join(keys, ","));
    text += fmt::format("{}\n", fmt::join(cells, ","));
  }
  return text;
}

std::string toJson(const Sweep& sweep) {
  Json points = Json::array();
  for (const Point& point : sweep.points) points.push_back(fieldsOf(sweep, point));
  return dump(points.size() == 1 ? points.front() : points, 1) + "\n";
}

std::string countersToCsv(const Measurement& result) {
  std::string text = "version,x,y,compute_cycles,waiting_cycles,sent_wavelets,sent_waiting_cycles";
  for (const pe::Direction direction : pe::kDirections)
    text += fmt::format(",{0}_wavelets,{0}_waiting_cycles", pe::toString(direction));
  int64_t number = 0;
  for (const CycleCounters::Node& node : result.counters.value().nodes) {
    text += fmt::format("\n{},{},{},{},{},{},{}", kResultVersion, number % result.grid[kX],
                        number / result.grid[kX] + pe::kPortRow, node.computeCycles, node.waitingCycles,
                        node.sent.wavelets, node.sent.waitingCycles);
    for (const CycleCounters::Link& link : node.links) text += fmt::format(",{},{}", link.wavelets, link.waitingCycles);
    ++number;
  }
  return text + "\n";
}

}  // namespace waferloom::bench
