#include <fmt/ranges.h>

#include "runtime/report/views/exports.h"
#include "runtime/report/views/reading.h"
#include "support/text.h"

namespace waferloom {

std::string toModuleCsv(const Json& report) {
  constexpr std::array kOfModule = {"name",
                                    "instances",
                                    "step_seconds",
                                    "exposed_cycles",
                                    "compute_cycles",
                                    "collective_cycles",
                                    "stream_cycles",
                                    "off_wafer_cycles",
                                    "lower_bound_cycles",
                                    "simulated_cycles",
                                    "stall_cycles",
                                    "peak_bytes_per_pe"};
  constexpr std::array kOfMainKernel = {"op", "einsum", "shapes", "pes", "source", "why"};
  const auto cellOf = [](const Json* row, const char* key) -> std::string {
    if (row == nullptr || !row->contains(key)) return "";
    const Json& value = row->at(key);
    return value.is_number() ? toLine(value) : csvText(value.get<std::string>());
  };
  std::string csv = fmt::format("{},{},split\n", fmt::join(kOfModule, ","), fmt::join(kOfMainKernel, ","));
  for (const Json* module : costliestModules(report)) {
    const Json* kernel = mainKernelOf(report, *module);
    for (const char* key : kOfModule) csv += cellOf(module, key) + ',';
    for (const char* key : kOfMainKernel) csv += cellOf(kernel, key) + ',';
    csv += (kernel != nullptr ? csvText(describeSplit(*kernel)) : "") + '\n';
  }
  return csv;
}

}  // namespace waferloom
