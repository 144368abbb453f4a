// Lowers a program of any size to the pe dialect and verifies it, one distinct piece at a time.
#pragma once

#include <set>

#include "ir/program/executable.h"
#include "ir/program/pe_program.h"
#include "ir/program/wafer.h"

namespace waferloom {

/// What the pe program is made of, and what it needs.
struct PeCensus {
  int64_t pieces = 0;
  /// Those that are written down. Each stands for all the routers, or PEs, of a piece that do the same.
  int64_t routes = 0;
  int64_t codes = 0;
  /// Crossings of links in one run.
  double waveletHops = 0;
  std::set<int> colors;
  /// What all PEs together need, or all ports, whichever is more.
  int64_t inputQueues = 0;
  int64_t outputQueues = 0;
};

/// Crossings of links, if every step of its routes has a count.
double waveletHopsOf(const pe::Program& piece);

/// Throws the first fault that it finds. Logs its progress, since a full-size model takes minutes.
PeCensus verifyAsPe(const Program& program, const Wafer& wafer, std::optional<int> threads = {});

}  // namespace waferloom
