#include "runtime/report/views/reading.h"

#include <fmt/format.h>

#include <cmath>

#include "support/text.h"

namespace waferloom {

std::vector<const Json*> costliestModules(const Json& report) {
  const char* key = hasTimes(report) ? "step_seconds" : "peak_bytes_per_pe";
  std::vector<const Json*> modules;
  for (const Json& module : report.at("modules")) modules.push_back(&module);
  std::ranges::stable_sort(modules, std::greater(), [&](const Json* module) { return module->at(key).get<double>(); });
  return modules;
}

const Json* mainKernelOf(const Json& report, const Json& module) {
  const Json& position = module.at("main_kernel");
  const auto& kernels = report.at("kernels").get_ref<const Json::array_t&>();
  const auto found =
      std::ranges::partition_point(kernels, [&](const Json& row) { return row.at("position") < position; });
  return found != kernels.end() && found->at("position") == position ? &*found : nullptr;
}

std::string describeSplit(const Json& kernel) {
  const Json& split = kernel.at("split");
  if (split.is_null()) return "off wafer";
  const auto letters = [&](const char* axis) {
    const std::string dims = split.at(axis);
    return dims.empty() ? "-" : dims;
  };
  return fmt::format("x {}, y {}", letters("x"), letters("y"));
}

std::string describeBound(const Json& estimate) {
  std::string bound = estimate.at("bound_by");
  std::ranges::replace(bound, '_', ' ');
  return bound;
}

std::string formatRate(double perSecond) {
  return perSecond >= 100 ? withCommas(std::llround(perSecond)) : fmt::format("{:.3g}", perSecond);
}

std::string formatShare(double share) {
  if (share > 0 && share < 0.0005) return "<0.1%";
  return fmt::format("{:.{}f}%", 100 * share, share > 0 && share < 0.0995 ? 1 : 0);
}

std::string shortened(const std::string& name, size_t mostLetters) {
  constexpr std::string_view kDots = "...";
  std::vector<size_t> starts;
  for (size_t i = 0; i < name.size(); ++i)
    if (const bool continues = (static_cast<unsigned char>(name[i]) & 0xC0U) == 0x80; !continues) starts.push_back(i);
  if (starts.size() <= mostLetters) return name;
  return std::string(kDots) + name.substr(starts[starts.size() - mostLetters + kDots.size()]);
}

}  // namespace waferloom
