// Each collective is one movement of the grid dialect, lowered and priced as it would be in a model.
#include "passes/cost/cycles.h"
#include "passes/pe/lowering.h"
#include "tools/bench/catalog.h"

namespace waferloom::bench {
namespace {

Values unchanged(const Values& inputs) { return {{"y", inputs.at("x")}}; }

Workload moving(const Shape& shape, const Layout& from, const Layout& to, MovementKind kind, const Wafer& wafer) {
  Workload workload;
  const BufferId source = workload.addInput("x", shape, from);
  workload.append(Movement{kind, source, workload.addOutput("y", shape, to)});
  workload.reference = unchanged;
  workload.compileAsItIs(wafer);
  return workload;
}

double cornerToCornerCycles(const GridSize& grid, const Wafer& wafer) {
  return static_cast<double>(grid[kX] + grid[kY] - 2) * wafer.hopCycles;
}

/// Every word passes one ramp, and something crosses the whole grid.
double wordsAcrossBound(const Request& request, const Wafer& wafer) {
  if (request.grid == GridSize{1, 1}) return 0;
  return static_cast<double>(request.words.value()) * wafer.cyclesPerWavelet +
         cornerToCornerCycles(request.grid, wafer);
}

std::optional<ReduceAlgorithm> reduceAlgorithmOf(const Request& request) {
  for (const ReduceAlgorithm algorithm : kReduceAlgorithms)
    if (toString(algorithm) == request.algorithm) return algorithm;
  return std::nullopt;
}

/// "chain", or "chain+tree" if the rows and the column differ.
std::string cheapestNames(const Request& request, const Wafer& wafer) {
  std::string names;
  for (const int64_t members : request.grid) {
    const std::string_view name = toString(cheapestReduce(wafer, {members, request.words.value()}));
    if (members > 1 && names != name) names += (names.empty() ? "" : "+") + std::string(name);
  }
  return names;
}

Workload summing(const Request& request, const Wafer& wafer) {
  const int64_t words = request.words.value();
  Workload workload;
  workload.algorithm = reduceAlgorithmOf(request) ? request.algorithm : cheapestNames(request, wafer);
  workload.addInput("x", {words}, layoutOn(request.grid, kPartialSum, kPartialSum));
  workload.reference = [words](const Values& inputs) {
    const std::vector<float>& terms = inputs.at("x");
    std::vector<double> sums(words);
    for (int64_t first = 0; first < std::ssize(terms); first += words)
      for (int64_t word = 0; word < words; ++word) sums[word] += terms[first + word];
    return Values{{"y", {sums.begin(), sums.end()}}};
  };
  workload.lowerBoundCycles = wordsAcrossBound(request, wafer);
  return workload;
}

}  // namespace

Workload pointToPoint(const Request& request, const Wafer& wafer) {
  const Layout farCorner = {{.origin = {request.grid[kX] - 1, request.grid[kY] - 1}}};
  Workload workload = moving({request.words.value()}, farCorner, Layout(), MovementKind::Reshard, wafer);
  workload.grid.buffers.back().address = 0;
  workload.lowerBoundCycles = wordsAcrossBound(request, wafer);
  return workload;
}

Workload broadcast(const Request& request, const Wafer& wafer) {
  Workload workload = moving({request.words.value()}, Layout(), layoutOn(request.grid), MovementKind::Broadcast, wafer);
  workload.grid.buffers.back().address = 0;
  workload.lowerBoundCycles = wordsAcrossBound(request, wafer);
  return workload;
}

Workload reduce(const Request& request, const Wafer& wafer) {
  Workload workload = summing(request, wafer);
  workload.outputs = {{"y", 0}};
  const std::optional<ReduceAlgorithm> algorithm = reduceAlgorithmOf(request);
  workload.lower = [wafer, algorithm](const Program& grid) {
    pe::Lowering lowering(grid, wafer, algorithm);
    lowering.reduce(0);
    return std::move(lowering).finish();
  };
  const BufferType& terms = workload.grid.buffers.front().type;
  workload.estimatedCycles = movementCost(wafer, terms, {terms.shape}, algorithm).reduceCycles;
  return workload;
}

Workload allReduce(const Request& request, const Wafer& wafer) {
  Workload workload = summing(request, wafer);
  workload.append(
      Movement{MovementKind::Reduce, 0, workload.addOutput("y", {request.words.value()}, layoutOn(request.grid))});
  // In place: no PE receives a word of the sum before it has sent its own term.
  workload.grid.buffers.back().address = 0;
  workload.compileAsItIs(wafer, reduceAlgorithmOf(request));
  return workload;
}

Workload allGather(const Request& request, const Wafer& wafer) {
  const int along = request.grid[kX] > 1 ? kX : kY;
  const int64_t words = request.words.value();
  Layout gathered = layoutOn(request.grid);
  gathered.axes[1 - along].dims = {0};
  Layout dealt = gathered;
  dealt.axes[along].dims = {1};
  Workload workload = moving({request.grid[1 - along], words}, dealt, gathered, MovementKind::Gather, wafer);
  const int64_t missing = words - words / request.grid[along];
  workload.lowerBoundCycles = static_cast<double>(missing) * wafer.cyclesPerWavelet;
  return workload;
}

Workload transpose(const Request& request, const Wafer& wafer) {
  const Shape& shape = request.shape.value();
  const Layout rowsOnY = layoutOn(request.grid, {{1}}, {{0}});
  Workload workload = moving(shape, rowsOnY, layoutOn(request.grid, {{0}}, {{1}}), MovementKind::Reshard, wafer);
  // Cut the grid in two: the quarter of the matrix that changes sides has only the links through the cut.
  workload.lowerBoundCycles = 0;
  for (const int axis : kAxes) {
    const int64_t side = request.grid[axis];
    const int64_t crossing = shape[1 - axis] * (side / 2) / side * (shape[axis] - shape[axis] * (side / 2) / side);
    workload.lowerBoundCycles =
        std::max(*workload.lowerBoundCycles,
                 static_cast<double>(crossing) * wafer.cyclesPerWavelet / static_cast<double>(request.grid[1 - axis]));
  }
  return workload;
}

}  // namespace waferloom::bench
