#include "passes/pipeline/floor_planner.h"

#include "ir/grid/ops.h"
#include "ir/program/timing.h"
#include "passes/cost/code_bytes.h"
#include "passes/placer/placer.h"
#include "passes/placer/sizing.h"
#include "support/parallel_for.h"

namespace waferloom {
namespace {

/// Rows carry the samples from stage to stage, so a change in their number counts as an adapter. Weights arrive down
/// the columns, so a stage is never turned.
class StageModel : public placer::KernelModel {
 public:
  void add(GridSize size, double cycles) {
    const auto height = static_cast<int>(size[kY]);
    variants_.push_back({static_cast<int>(size[kX]), height, cycles, {height, 0, 0}});
  }
  void sort() {
    std::ranges::sort(variants_, {},
                      [](const placer::Variant& each) { return std::tuple(each.height, each.width, each.time); });
  }

  std::vector<placer::Variant> variants(double timeLimit) const override {
    std::vector<placer::Variant> narrowest;
    for (const placer::Variant& variant : variants_)
      if (variant.time <= timeLimit && (narrowest.empty() || narrowest.back().height != variant.height))
        narrowest.push_back(variant);
    return narrowest;
  }
  bool mayRotate() const override { return false; }

 private:
  std::vector<placer::Variant> variants_;
};

int64_t likelyCodeBytesOf(const Dataflow& stage, const Wafer& wafer) {
  std::set<std::pair<Einsum, OpCounts>> loaded;
  int64_t bytes = 0;
  for (const Dataflow::Node& node : stage.nodes)
    if (const OpCounts& ops = node.work.ops; loaded.emplace(node.work.einsum, ops).second)
      bytes += kernelCodeBytes(wafer, ops.simple + ops.special);
  return bytes;
}

/// Each one's part of their sum.
std::vector<double> sharesBy(const std::vector<Dataflow>& dataflows, const auto& amountOf) {
  std::vector<double> shares;
  double sum = 0;
  for (const Dataflow& dataflow : dataflows) sum += shares.emplace_back(amountOf(dataflow));
  for (double& share : shares) share = sum > 0 ? share / sum : 0;
  return shares;
}

}  // namespace

FloorPlanner::FloorPlanner(mlir::func::FuncOp function, CompileOptions options)
    : options_(std::move(options)), graph_(function), stages_(graph_.dataflows.size()) {
  const std::vector<Dataflow>& dataflows = graph_.dataflows;
  const std::vector<double> memoryShares = sharesBy(dataflows, evenBytesOf);
  const std::vector<double> workShares =
      sharesBy(dataflows, [&](const Dataflow& dataflow) { return leastCyclesOf(dataflow, options_.wafer); });
  // All stages leave room for the longest code, and for gaps between buffers.
  int64_t furtherBytes = 0;
  for (const Dataflow& stage : dataflows)
    furtherBytes =
        std::max(furtherBytes, likelyCodeBytesOf(stage, options_.wafer) + options_.wafer.usableSramBytes() / 24);
  std::vector<double> likelyPes;
  for (size_t first = 0; first < stages_.size(); ++first) {
    if (stages_[first].kind != nullptr) continue;
    std::vector<const Dataflow*> members;
    for (size_t other = first; other < stages_.size(); ++other)
      if (areAlike(dataflows[first], dataflows[other])) members.push_back(&dataflows[other]);
    StageShapes& kind = kinds_.emplace_back(members, options_);
    for (size_t member = 0; member < members.size(); ++member)
      stages_[members[member] - dataflows.data()] = {&kind, member, Correction{.bytes = furtherBytes}, Corrections()};
    const double share = std::max({workShares[first], memoryShares[first], 0.5 / static_cast<double>(stages_.size())});
    likelyPes.push_back(share * static_cast<double>(options_.peCount()));
  }
  parallelFor(std::ssize(kinds_), [&](size_t kind) { kinds_[kind].sketch(likelyPes[kind]); });
  leastTickCycles_ = placer::leastTime(problem());
}

/// A tick in which only one of a stage's two passes runs counts as a half.
double FloorPlanner::tickCount() const {
  return static_cast<double>(ceilDiv(graph_.microBatches, options_.wafers) + std::ssize(stages_) - 1);
}

std::optional<double> FloorPlanner::roughCycles() const {
  return leastTickCycles_ ? std::optional(*leastTickCycles_ * tickCount()) : std::nullopt;
}

double FloorPlanner::evenBytes() const {
  double bytes = 0;
  for (const Dataflow& dataflow : graph_.dataflows) bytes += evenBytesOf(dataflow);
  return bytes;
}

bool FloorPlanner::fits(const Stage& stage, const StageShape& shape) const {
  return shape.sramBytes[stage.member] + stage.correctionFor(shape).bytes <= options_.wafer.usableSramBytes();
}

/// A stage waits about as long for other transfers, which pass it or hold up its neighbours, as it takes for its own.
/// And loading takes as long as the fullest column does, so it is priced as if the stages above and below were as
/// dense.
double FloorPlanner::tickCyclesOf(const Stage& stage, const StageShape& shape) const {
  const auto stagesAlong = [&](int axis) {
    return std::min(std::sqrt(static_cast<double>(stages_.size())),
                    static_cast<double>(options_.widestGrid()[axis]) / static_cast<double>(shape.size[axis]));
  };
  const int64_t ports = std::llround(static_cast<double>(shape.size[kX]) * stagesAlong(kX));
  const double loadCycles = linkCycles(options_.wafer, ports, shape.loadedBytes * stagesAlong(kX) * stagesAlong(kY));
  return shape.computeCycles * stage.correctionFor(shape).computeFactor + 2 * shape.transferCycles +
         loadCycles / tickCount();
}

placer::Problem FloorPlanner::problem() const {
  const auto [width, height] = options_.widestGrid();
  placer::Problem problem = {.width = static_cast<int>(width), .height = static_cast<int>(height)};
  for (const Stage& stage : stages_) {
    auto model = std::make_shared<StageModel>();
    for (const StageShape& shape : stage.kind->shapes())
      if (fits(stage, shape)) model->add(shape.size, tickCyclesOf(stage, shape));
    model->sort();
    problem.kernels.push_back({fmt::format("stage {}", problem.kernels.size()), std::move(model)});
  }
  for (const auto& [first, second] : graph_.neighbours) problem.wires.push_back({first, second});
  return problem;
}

/// The score is in cycles for each tick. A wire as long as a stage is wide passes one more stage, and an adapter adds a
/// leg. Either lengthens the tick by a part of a transfer, if it is on the longest chain of those that wait for each
/// other.
placer::Weights FloorPlanner::weightsAt(double tickCycles) const {
  double transferCycles = 0;
  double sides = 0;
  for (const Stage& stage : stages_) {
    const StageShape& smallest = smallestShapeOf(stage, tickCycles);
    transferCycles += smallest.transferCycles;
    sides += std::sqrt(static_cast<double>(Rectangle{.size = smallest.size}.peCount()));
  }
  const auto count = static_cast<double>(stages_.size());
  const double onChain = std::min(1.0, 4 / count);
  return {1, onChain * transferCycles / sides / 8, onChain * transferCycles / count / 8};
}

const StageShape& FloorPlanner::smallestShapeOf(const Stage& stage, double tickCycles) const {
  return *std::ranges::min_element(stage.kind->shapes(), {}, [&](const StageShape& shape) {
    return std::pair(!fits(stage, shape) || tickCyclesOf(stage, shape) > tickCycles,
                     Rectangle{.size = shape.size}.peCount());
  });
}

void FloorPlanner::fillInShapes(double tickCycles) {
  parallelFor(std::ssize(kinds_), [&](size_t kind) {
    Interval pes;
    for (const Stage& stage : stages_) {
      if (stage.kind != &kinds_[kind]) continue;
      const int64_t least = Rectangle{.size = smallestShapeOf(stage, tickCycles).size}.peCount();
      pes = pes.around({least, least + 1});
    }
    kinds_[kind].fillIn(pes);
  });
}

std::optional<std::vector<PlacedStage>> FloorPlanner::place() {
  constexpr int64_t kIterationsPerStage = 25'000;
  constexpr int64_t kMostIterations = 1'000'000;
  const std::optional<double> tickCycles = placer::leastTime(problem());
  if (!tickCycles) return std::nullopt;
  fillInShapes(*tickCycles);
  placer::Problem filledIn = problem();
  filledIn.weights = weightsAt(*tickCycles);
  placer::FloorPlan plan;
  try {
    plan = placer::place(filledIn, {.iterations = std::min(kIterationsPerStage * std::ssize(stages_), kMostIterations)})
               .plan;
  } catch (const Error& error) {
    if (error.status() != Status::DoesNotFit) throw;
    return std::nullopt;
  }
  std::vector<PlacedStage> placed;
  for (const auto [stage, spot] : llvm::zip(stages_, plan)) {
    const GridSize size = {spot.width(), spot.height()};
    const auto rank = [&](const StageShape& shape) {
      return std::pair(shape.size != size || !fits(stage, shape), tickCyclesOf(stage, shape));
    };
    placed.push_back({{{spot.x, spot.y}, size}, *std::ranges::min_element(stage.kind->shapes(), {}, rank)});
  }
  return placed;
}

void FloorPlanner::learn(const std::vector<PlacedStage>& stages, const std::vector<StageCost>& costs) {
  // The next shape will be off by another amount.
  const int64_t marginBytes = options_.wafer.usableSramBytes() / 64;
  for (const auto [stage, placed, cost] : llvm::zip(stages_, stages, costs)) {
    const Correction found = {cost.computeCycles / placed.shape.computeCycles,
                              cost.peakSramBytes - placed.shape.sramBytes[stage.member] + marginBytes};
    Correction& known = stage.corrections.try_emplace(placed.shape.layouts, found).first->second;
    known = {found.computeFactor, std::max(known.bytes, found.bytes)};
    // Layouts that have not been tried are no more to be trusted.
    stage.untried = {found.computeFactor, std::max(stage.untried.bytes, found.bytes)};
  }
}

void applyFloorPlan(mlir::func::FuncOp function, const std::vector<PlacedStage>& stages) {
  std::map<const StageLayouts*, std::vector<std::string>> reasons;
  for (const auto [kernels, stage] : llvm::zip(kernelsByStage(function), stages)) {
    const auto& [size, choice, waste] = *stage.shape.layouts;
    const auto [entry, isNew] = reasons.try_emplace(stage.shape.layouts);
    if (isNew) entry->second = choice.explain();
    for (const auto [kernel, split, why] : llvm::zip(kernels, choice.placements, entry->second)) {
      kernel->setAttr(grid::kPlacementAttr,
                      grid::LayoutAttr::get(function.getContext(), {stage.rectangle, split.axes}));
      kernel->setAttr(grid::kWhyAttr, mlir::StringAttr::get(function.getContext(),
                                                            fmt::format("searched on {}: {}", toString(size), why)));
    }
  }
}

}  // namespace waferloom
