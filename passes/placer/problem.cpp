#include "passes/placer/problem.h"

#include <algorithm>
#include <cstdlib>

namespace waferloom::placer {

Figures measure(const FloorPlan& plan, const std::vector<Wire>& wires) {
  Figures figures;
  for (const Spot& spot : plan) figures.time = std::max(figures.time, spot.variant.time);
  for (const Wire& wire : wires) {
    const Spot& from = plan[wire.from];
    const Spot& to = plan[wire.to];
    const int twice = std::abs(2 * (from.x - to.x) + from.width() - to.width()) +
                      std::abs(2 * (from.y - to.y) + from.height() - to.height());
    figures.wireLength += wire.weight * twice / 2;
    for (size_t i = 0; i < Split().size(); ++i)
      figures.adapters += from.variant.split[i] != to.variant.split[i] ? 1 : 0;
  }
  return figures;
}

}  // namespace waferloom::placer
