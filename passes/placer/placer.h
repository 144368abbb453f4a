// Gives each kernel of a graph a shape and a position, for a low score. docs/placer.md describes the search.
#pragma once

#include <optional>

#include "passes/placer/problem.h"

namespace waferloom::placer {

struct SearchOptions {
  uint64_t seed = 0;
  /// The arrangements to try. With the seed it decides the result, whatever the number of threads.
  int64_t iterations = 1'000'000;
  /// Of host time. The search paces itself to end by then, and is not repeatable if that leaves out any iterations.
  std::optional<double> timeLimitSeconds;
};

struct Result {
  FloorPlan plan;
  /// No placement has a lower time.
  double timeBound = 0;
  bool wasCutShort = false;
};

/// How the kernels are numbered does not matter. If it finds no legal placement, it fails with `Status::DoesNotFit`.
Result place(const Problem& problem, const SearchOptions& options);

}  // namespace waferloom::placer
