// A `.paint` file: each kernel's parameters and position.
#pragma once

#include "tools/contest/kgraph.h"

namespace waferloom::contest {

struct Painted {
  Parameters parameters;
  int64_t x = 0;
  int64_t y = 0;
  bool isRotated = false;
  /// Where it is placed, for messages.
  std::string place;
};

/// One for each node of its graph.
using Painting = std::vector<Painted>;

Painting paintingOf(const KernelGraph& graph, const placer::FloorPlan& plan);
std::string toPaintText(const KernelGraph& graph, const Painting& painting);
/// It must define and place each of the graph's kernels once, with the graph's sizes.
Painting readPainting(const KernelGraph& graph, const std::filesystem::path& path);

}  // namespace waferloom::contest
