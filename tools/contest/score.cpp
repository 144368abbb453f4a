#include "tools/contest/score.h"

#include <algorithm>

#include "support/error.h"

namespace waferloom::contest {

Score scoreOf(const KernelGraph& graph, const Painting& painting) {
  const placer::Problem& problem = graph.problem;
  Score score;
  for (size_t i = 0; i < painting.size(); ++i) {
    const auto& [parameters, x, y, isRotated, place] = painting[i];
    const int64_t number = graph.nodes[i].number;
    const Demands demands = graph.nodes[i].model->demandsOf(parameters);
    if (demands.memory > graph.memoryLimit)
      fail(Status::InvalidInput, "{}: k{} needs {:.2f} of memory, and memlimit is {}", place, number, demands.memory,
           graph.memoryLimit);
    const int64_t right = x + (isRotated ? demands.height : demands.width);
    const int64_t bottom = y + (isRotated ? demands.width : demands.height);
    if (right > problem.width || bottom > problem.height)
      fail(Status::InvalidInput, "{}: k{} reaches to ({}, {}), beyond the {}x{} grid", place, number, right, bottom,
           problem.width, problem.height);

    const placer::Spot spot = {{static_cast<int>(demands.width), static_cast<int>(demands.height), demands.time},
                               isRotated,
                               static_cast<int>(x),
                               static_cast<int>(y)};
    for (size_t other = 0; other < i; ++other)
      if (spot.overlaps(score.plan[other]))
        fail(Status::InvalidInput, "{}: k{} overlaps k{}", place, number, graph.nodes[other].number);
    score.plan.push_back(spot);
    score.peakMemory = std::max(score.peakMemory, demands.memory);
  }

  // A painting from elsewhere may give a block's two ends different splits.
  score.figures = placer::measure(score.plan, problem.wires);
  for (const placer::Wire& wire : problem.wires) {
    const Parameters& from = painting[wire.from].parameters;
    const Parameters& to = painting[wire.to].parameters;
    score.figures.adapters +=
        std::ranges::count(std::array{from.h == to.h, from.w == to.w, from.c.back() == to.c.front()}, false);
  }
  score.total = problem.weights.scoreOf(score.figures);
  return score;
}

}  // namespace waferloom::contest
