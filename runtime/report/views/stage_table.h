// What the views say of a pipeline.
#pragma once

#include "ir/program/layout.h"
#include "runtime/report/json.h"

namespace waferloom {

inline bool hasStages(const Json& report) { return report.contains("pipeline") && !report.at("pipeline").is_null(); }

/// Of a stage, or of a whole report.
Rectangle rectangleOf(const Json& owner);
/// "layers.3.ffn.0 to layers.4.attention", in at most so many letters.
std::string nameOfStage(const Json& stage, size_t mostLetters);

/// "26 stages; 821,516 PEs are active, 93% of the wafer; the bubble takes 8.1% of the flow".
std::string describeStages(const Json& report);
/// "the bottleneck is stage 3 (...), at 5,210 samples/sec".
std::string describeBottleneck(const Json& report);
std::vector<std::string> tabulateStages(const Json& report);
/// In letters, which are those of the table.
std::vector<std::string> drawStages(const Json& report);

}  // namespace waferloom
