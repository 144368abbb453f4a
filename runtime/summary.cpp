#include "runtime/summary.h"

#include <fmt/format.h>

#include <map>
#include <nlohmann/json.hpp>

#include "ir/program/layout.h"
#include "support/arithmetic.h"
#include "support/text.h"

namespace waferloom {
namespace {

using Report = nlohmann::ordered_json;

std::string countKinds(const Report& instructions) {
  std::map<std::string, int> counts;
  for (const Report& instruction : instructions) ++counts[instruction["kind"]];
  std::string text;
  for (const auto& [kind, count] : counts) text += fmt::format("{}{} {}", text.empty() ? "" : ", ", count, kind);
  return text;
}

/// To about three digits, since no estimate has more.
std::string formatRate(double perSecond) {
  return perSecond >= 100 ? withCommas(std::llround(perSecond)) : fmt::format("{:.3g}", perSecond);
}

std::string formatLongTime(double seconds) {
  constexpr double kHour = 3600;
  if (seconds < 2 * kHour) return seconds < 10 ? formatSeconds(seconds) : formatRoughly(seconds);
  return seconds < 72 * kHour ? fmt::format("{:.1f} hours", seconds / kHour)
                              : formatRate(seconds / 24 / kHour) + " days";
}

std::string describeSharing(int64_t microBatches, int64_t wafers) {
  if (wafers == 1) return "";
  if (microBatches >= wafers) return fmt::format(", shared among {} wafers", wafers);
  return fmt::format(", which leaves {} of the {} wafers idle", wafers - microBatches, wafers);
}

std::string describeBatch(const Report& report) {
  const int64_t batch = report["batch_size"];
  const int64_t size = report["micro_batch_size"];
  const std::string sharing = describeSharing(ceilDiv(batch, size), report["num_csx"]);
  if (batch == 1) return "one sample" + sharing;
  if (size == batch) {
    const Report& reason = report["why_unsplit"];
    return fmt::format("all {} samples at once{}", batch,
                       reason.is_null() ? "" : "; it cannot be split, since " + reason.get<std::string>());
  }
  return fmt::format("{} samples in {} micro-batch{} of {}{}{}", batch, batch / size, batch / size > 1 ? "es" : "",
                     size, batch % size > 0 ? fmt::format(" and one of {}", batch % size) : "", sharing);
}

std::string describeSavings(const Report& saving) {
  std::string text;
  const auto add = [&](const std::string& part) { text += (text.empty() ? "" : "; ") + part; };
  if (const int64_t loops = saving["loops_over_blocks"]; loops > 0) add(fmt::format("{} loops over blocks", loops));
  if (const double share = saving["recomputed_share"]; share >= 0.005)
    add(fmt::format("{:.0f}% more products, recomputed", 100 * share));
  if (const double bytes = saving["spilled_bytes"]; bytes > 0)
    add(formatBytes(bytes) + " of activations spilled for each batch");
  return text;
}

std::vector<std::string> describeEstimate(const Report& time, bool isUnvalidated) {
  const Report& parts = time["seconds"];
  const Report& tokens = time["tokens_per_second"];
  std::string bound = time["bound_by"];
  std::ranges::replace(bound, '_', ' ');
  std::vector<std::string> lines = {
      fmt::format("Estimate   {} a step, {} samples/sec{} (simulated time), {:.0f}% of peak, bound by {}",
                  formatSeconds(time["step_seconds"]), formatRate(time["samples_per_second"]),
                  tokens.is_null() ? "" : ", " + formatRate(tokens) + " tokens/sec",
                  100 * time["utilization"].get<double>(), bound),
      fmt::format("           = compute {} + collectives {} + streams {} + off wafer {}{} + fixed {}",
                  formatSeconds(parts["compute"]), formatSeconds(parts["collectives"]), formatSeconds(parts["streams"]),
                  formatSeconds(parts["off_wafer"]), parts["tree"] > 0 ? " + tree " + formatSeconds(parts["tree"]) : "",
                  formatSeconds(parts["fixed"]))};
  if (!time["run_steps"].is_null())
    lines.push_back(fmt::format("Run        {} for {} step{}, without validation and checkpoints (simulated time)",
                                formatLongTime(time["run_seconds"]), withCommas(time["run_steps"]),
                                time["run_steps"] == 1 ? "" : "s"));
  const Report& error = time["error"];
  lines.push_back(error.is_null() ? fmt::format("Error      not known: {}{}", time["why_unchecked"].get<std::string>(),
                                                isUnvalidated ? ", on an unvalidated wafer" : "")
                                  : fmt::format("Error      up to {:.0f}%, {}", 100 * error["relative"].get<double>(),
                                                error["basis"].get<std::string>()));
  return lines;
}

}  // namespace

std::vector<std::string> summarize(const Report& report) {
  const Report& wafer = report["wafer"];
  const GridSize size = {report["rectangle"]["width"], report["rectangle"]["height"]};
  const int64_t peakBytes = report["sram"]["peak_bytes_per_pe"];
  const int64_t limitBytes = report["sram"]["limit_bytes_per_pe"];
  std::vector<std::string> lines = {
      fmt::format("Placement  {} PEs of {} ({}), weight streaming; {} of {} PEs do product work", toString(size),
                  wafer["name"].get<std::string>(), toString(GridSize{wafer["width"], wafer["height"]}),
                  withCommas(report["pes_with_product_work"]), withCommas(size[kX] * size[kY])),
      fmt::format("Program    kernels: {}; movements: {}", countKinds(report["kernels"]),
                  countKinds(report["movements"])),
      "Batch      " + describeBatch(report),
      fmt::format("Memory     SRAM {} of {} bytes per PE ({}%); external {}", withCommas(peakBytes),
                  withCommas(limitBytes), 100 * peakBytes / limitBytes,
                  formatBytes(report["external_memory"]["bytes"]))};
  if (const std::string savings = describeSavings(report["sram_savings"]); !savings.empty())
    lines.push_back("           " + savings);
  std::ranges::move(describeEstimate(report["estimate"], wafer["unvalidated"]), std::back_inserter(lines));
  return lines;
}

std::vector<std::string> tabulateTrials(const Report& report) {
  static constexpr const char* kRow = "{:>11}  {:>17}  {:>21}{}";
  std::vector<std::string> lines = {fmt::format(kRow, "micro-batch", "SRAM bytes per PE", "simulated samples/sec", "")};
  for (const Report& trial : report["micro_batch_trials"])
    lines.push_back(fmt::format(kRow, trial["size"].get<int64_t>(), withCommas(trial["peak_bytes_per_pe"]),
                                trial["fits"] ? formatRate(trial["samples_per_second"]) : "does not fit",
                                trial["fits"] && trial["size"] == report["micro_batch_size"] ? "  chosen" : ""));
  return lines;
}

}  // namespace waferloom
