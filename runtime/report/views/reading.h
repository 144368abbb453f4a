// What several views read off a report, and the words that they use for it. A report from a file may lack anything, so
// views reach its values through `at`.
#pragma once

#include "runtime/report/json.h"

namespace waferloom {

/// Whether it has a plan to show: one that fits, or the one that came nearest.
inline bool hasPlan(const Json& report) { return report.contains("rectangle"); }
inline bool hasTimes(const Json& report) { return report.contains("estimate"); }

/// By time, or without times by SRAM at the peak.
std::vector<const Json*> costliestModules(const Json& report);
/// Null for a module that only moves data.
const Json* mainKernelOf(const Json& report, const Json& module);

/// "x c, y ab", or "off wafer".
std::string describeSplit(const Json& kernel);
/// "weight stream".
std::string describeBound(const Json& estimate);
/// To about three digits, since no estimate has more.
std::string formatRate(double perSecond);
/// 0.123 -> "12%", 0.0123 -> "1.2%".
std::string formatShare(double share);
/// Keeps the end, which is what tells modules apart.
std::string shortened(const std::string& name, size_t mostLetters);

}  // namespace waferloom
