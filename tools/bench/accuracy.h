// Published figures beside the cycle engine's. docs/accuracy.md holds the table, and says where they come from.
#pragma once

#include <string>
#include <vector>

#include "simulator/engine_options.h"

namespace waferloom::bench {

struct AccuracyRow {
  std::string wafer;
  std::string name;
  std::string unit;
  double published = 0;
  double simulated = 0;
  /// The wafer value that was taken from this figure, so that the row only reads it back. Empty for a true check.
  std::string sets;

  double error() const { return simulated / published - 1; }
};

std::vector<AccuracyRow> measureAccuracy(const EngineOptions& options);
std::string toMarkdown(const std::vector<AccuracyRow>& rows);

}  // namespace waferloom::bench
