// The contest's rules and score, worked out from a painting's parameters alone.
#pragma once

#include "tools/contest/paint.h"

namespace waferloom::contest {

struct Score {
  placer::FloorPlan plan;
  placer::Figures figures;
  double peakMemory = 0;
  double total = 0;
};

/// A painting that breaks a rule is invalid input.
Score scoreOf(const KernelGraph& graph, const Painting& painting);

/// The floor plan and its wires.
std::string toSvg(const KernelGraph& graph, const Score& score, std::string_view title);

}  // namespace waferloom::contest
