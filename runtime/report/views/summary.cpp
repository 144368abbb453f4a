#include "runtime/report/views/summary.h"

#include <fmt/format.h>

#include <map>

#include "ir/program/layout.h"
#include "runtime/report/views/reading.h"
#include "runtime/report/views/stage_table.h"
#include "support/arithmetic.h"
#include "support/text.h"

namespace waferloom {
namespace {

std::string countKinds(const Json& instructions) {
  std::map<std::string, int> counts;
  for (const Json& instruction : instructions) ++counts[instruction.at("kind")];
  std::string text;
  for (const auto& [kind, count] : counts) text += fmt::format("{}{} {}", text.empty() ? "" : ", ", count, kind);
  return text;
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

std::string describeSavings(const Json& saving) {
  std::string text;
  const auto add = [&](const std::string& part) { text += (text.empty() ? "" : "; ") + part; };
  if (const int64_t loops = saving.at("loops_over_blocks"); loops > 0) add(fmt::format("{} loops over blocks", loops));
  if (const double share = saving.at("recomputed_share"); share >= 0.005)
    add(fmt::format("{:.0f}% more products, recomputed", 100 * share));
  if (const double bytes = saving.at("spilled_bytes"); bytes > 0)
    add(formatBytes(bytes) + " of activations spilled for each batch");
  return text;
}

std::vector<std::string> describeEstimate(const Json& time, bool isUnvalidated) {
  const Json& parts = time.at("seconds");
  const Json& tokens = time.at("tokens_per_second");
  std::vector<std::string> lines = {
      fmt::format("Estimate   {} a step, {} samples/sec{} (simulated time), {} of peak, bound by {}",
                  formatSeconds(time.at("step_seconds")), formatRate(time.at("samples_per_second")),
                  tokens.is_null() ? "" : ", " + formatRate(tokens) + " tokens/sec",
                  formatShare(time.at("utilization")), describeBound(time)),
      fmt::format("           = compute {} + collectives {} + streams {} + off wafer {}{}{} + fixed {}",
                  formatSeconds(parts.at("compute")), formatSeconds(parts.at("collectives")),
                  formatSeconds(parts.at("streams")), formatSeconds(parts.at("off_wafer")),
                  parts.at("idle") > 0 ? " + idle stages " + formatSeconds(parts.at("idle")) : "",
                  parts.at("tree") > 0 ? " + tree " + formatSeconds(parts.at("tree")) : "",
                  formatSeconds(parts.at("fixed")))};
  if (!time.at("run_steps").is_null())
    lines.push_back(fmt::format("Run        {} for {} step{}, without validation and checkpoints (simulated time)",
                                formatLongTime(time.at("run_seconds")), withCommas(time.at("run_steps")),
                                time.at("run_steps") == 1 ? "" : "s"));
  const Json& error = time.at("error");
  lines.push_back(error.is_null()
                      ? fmt::format("Error      not known: {}{}", time.at("why_unchecked").get<std::string>(),
                                    isUnvalidated ? ", on an unvalidated wafer" : "")
                      : fmt::format("Error      up to {:.0f}%, {}", 100 * error.at("relative").get<double>(),
                                    error.at("basis").get<std::string>()));
  return lines;
}

}  // namespace

std::string describeBatch(const Json& report) {
  const int64_t batch = report.at("batch_size");
  const int64_t size = report.at("micro_batch_size");
  if (size < 1) throw std::out_of_range(fmt::format("'micro_batch_size' is {}", size));
  const std::string sharing = describeSharing(ceilDiv(batch, size), report.at("num_csx"));
  if (batch == 1) return "one sample" + sharing;
  if (size == batch) {
    const Json& reason = report.at("why_unsplit");
    return fmt::format("all {} samples at once{}{}", batch, sharing,
                       reason.is_null() ? "" : "; it cannot be split, since " + reason.get<std::string>());
  }
  return fmt::format("{} samples in {} micro-batch{} of {}{}{}", batch, batch / size, batch / size > 1 ? "es" : "",
                     size, batch % size > 0 ? fmt::format(" and one of {}", batch % size) : "", sharing);
}

std::string describeAdvice(const Json& advice) {
  const std::string text = advice.at("text");
  return advice.at("setting").is_null() ? text : fmt::format("{} ({})", text, advice.at("setting").get<std::string>());
}

std::vector<std::string> summarize(const Json& report) {
  const Json& wafer = report.at("wafer");
  const GridSize size = {report.at("rectangle").at("width"), report.at("rectangle").at("height")};
  const int64_t peakBytes = report.at("sram").at("peak_bytes_per_pe");
  const int64_t limitBytes = report.at("sram").at("limit_bytes_per_pe");
  std::vector<std::string> lines = {
      fmt::format("Placement  {} PEs of {} ({}), {}; {} of {} PEs do product work", toString(size),
                  wafer.at("name").get<std::string>(), toString(GridSize{wafer.at("width"), wafer.at("height")}),
                  hasStages(report) ? "pipeline" : "weight streaming", withCommas(report.at("pes_with_product_work")),
                  withCommas(size[kX] * size[kY])),
      fmt::format("Program    kernels: {}; movements: {}", countKinds(report.at("kernels")),
                  countKinds(report.at("movements"))),
      "Batch      " + describeBatch(report),
      fmt::format("Memory     SRAM {} of {} bytes per PE ({}); external {}", withCommas(peakBytes),
                  withCommas(limitBytes), formatShare(static_cast<double>(peakBytes) / static_cast<double>(limitBytes)),
                  formatBytes(report.at("external_memory").at("bytes")))};
  if (const std::string savings = describeSavings(report.at("sram_savings")); !savings.empty())
    lines.push_back("           " + savings);
  if (hasStages(report))
    lines.insert(lines.end(),
                 {"Pipeline   " + describeStages(report), "           " + printable(describeBottleneck(report))});
  if (const Json& why = report.at("why_strategy"); !why.is_null())
    lines.push_back("Strategy   chosen by auto: " + why.get<std::string>());
  std::ranges::move(describeEstimate(report.at("estimate"), wafer.at("unvalidated")), std::back_inserter(lines));
  for (const Json& advice : report.at("advice")) lines.push_back("Advice     " + describeAdvice(advice));
  return lines;
}

std::vector<std::string> tabulateTrials(const Json& report) {
  static constexpr const char* kRow = "{:>11}  {:>17}  {:>21}{}";
  std::vector<std::string> lines = {fmt::format(kRow, "micro-batch", "SRAM bytes per PE", "simulated samples/sec", "")};
  for (const Json& trial : report.at("micro_batch_trials"))
    lines.push_back(
        fmt::format(kRow, trial.at("size").get<int64_t>(), withCommas(trial.at("peak_bytes_per_pe")),
                    trial.at("fits") ? formatRate(trial.at("samples_per_second")) : "does not fit",
                    trial.at("fits") && trial.at("size") == report.at("micro_batch_size") ? "  chosen" : ""));
  return lines;
}

}  // namespace waferloom
