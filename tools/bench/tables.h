// The results of a sweep as text. docs/benchmarks.md describes the columns.
#pragma once

#include "tools/bench/catalog.h"
#include "tools/bench/measure.h"

namespace waferloom::bench {

struct Point {
  Request request;
  /// Absent if it could not run, and then `failure` says why.
  std::optional<Measurement> result;
  std::string failure;
};

struct Sweep {
  std::string wafer;
  EngineKind engine = EngineKind::Cycle;
  std::vector<Point> points;
};

/// One point as a few labelled lines, and more as a table.
std::string toTerminalText(const Sweep& sweep);
std::string toCsv(const Sweep& sweep);
/// One point as an object, and more as an array of them.
std::string toJson(const Sweep& sweep);
std::string toSvg(const Sweep& sweep);

/// A row for each port and PE.
std::string countersToCsv(const Measurement& result);

}  // namespace waferloom::bench
