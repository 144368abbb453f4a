// A local search: sweeps move one kernel at a time to its best placement given its neighbours, until none moves.
// A chain of kernels can hold each other in a poor layout, so it runs from two starts: each kernel following those
// before it, and each kernel at its own best.
#include "passes/grid/layout_search.h"

#include <algorithm>
#include <limits>
#include <map>
#include <memory>
#include <set>

#include "passes/cost/cycles.h"
#include "passes/grid/conversions.h"
#include "passes/grid/layout_reason.h"
#include "passes/grid/price_list.h"
#include "passes/grid/slicing.h"

namespace waferloom {
namespace {

constexpr int kMostSweeps = 6;
/// Large enough that no saving in time outweighs a tile that cannot fit.
constexpr double kCyclesPerExcessByte = 1e7;
constexpr double kCyclesPerMovedByte = 0.25;

double excessCost(int64_t bytes, int64_t limitBytes) {
  return static_cast<double>(std::max<int64_t>(0, bytes - limitBytes)) * kCyclesPerExcessByte;
}

/// Every run of neighbouring dimensions, and the empty one.
std::vector<Dims> runsOf(const Dims& dims) {
  std::vector<Dims> runs(1);
  for (auto first = dims.begin(); first != dims.end(); ++first)
    for (auto last = first; last != dims.end(); ++last) runs.emplace_back(first, last + 1);
  return runs;
}

/// Only splits that are contiguous in some tensor are tried, and the samples with one more dimension: others make every
/// operand awkward.
///
/// Under weight streaming a sample keeps to its own rows of PEs, so that only weights and their gradients travel the
/// length of a column. The y split therefore starts with one of `sampleDims`, if there are any.
std::set<Layout> placementsOf(const Computation& work, Dims sampleDims, const Rectangle& rectangle) {
  Dims single = allDims(work.extents.size());
  std::erase_if(single, [&](int dim) { return work.extents[dim] > 1; });
  sampleDims = rectangle.size[kY] > 1 ? without(sampleDims, single) : Dims();
  const auto splitsAlong = [&](int axis, const Dims& dims) {
    return runsOf(rectangle.size[axis] > 1 ? without(dims, single) : Dims());
  };
  const std::vector<Dims> tensors = work.einsum.subscripts();
  std::set<Dims> rows;
  for (const Dims& tensor : tensors)
    for (const Dims& y : splitsAlong(kY, tensor))
      if (sampleDims.empty() || (!y.empty() && contains(sampleDims, y.front()))) rows.insert(y);
  for (const int sample : sampleDims)
    for (const int other : without(without(allDims(work.extents.size()), single), {sample}))
      rows.insert({sample, other});

  std::set<Layout> placements;
  for (const Dims& y : rows)
    for (const Dims& tensor : tensors)
      for (const Dims& x : splitsAlong(kX, without(tensor, y))) placements.insert({rectangle, {{{x}, {y}}}});
  return placements;
}

class LayoutSearch {
 public:
  LayoutSearch(const Dataflow& dataflow, const Rectangle& rectangle, const CompileOptions& options,
               double cyclesPerKeptByte)
      : dataflow_(dataflow),
        rectangle_(rectangle),
        options_(options),
        cyclesPerKeptByte_(cyclesPerKeptByte),
        prices_(options.wafer) {
    for (const Dataflow::Tensor& tensor : dataflow.tensors) edges_.push_back({.external = prices_.idOf(tensor.type)});
    for (size_t node = 0; node < dataflow.nodes.size(); ++node) {
      const auto& [work, operands, sampleDims, rounds] = dataflow.nodes[node];
      for (size_t i = 0; i < operands.size(); ++i) {
        Edge& edge = edges_[operands[i]];
        (i < work.einsum.inputs.size() ? edge.readers.emplace_back() : edge.writer) = {node, i};
      }
    }
    chosen_.resize(dataflow.nodes.size());
    for (const Dataflow::Node& node : dataflow.nodes) candidates_.push_back(&candidatesFor(node));
  }

  LayoutChoice run() {
    LayoutChoice following = descend();
    std::vector<const Candidate*> followers = chosen_;
    for (size_t node = 0; node < chosen_.size(); ++node)
      chosen_[node] = &*std::ranges::min_element(*candidates_[node], {}, &Candidate::costAlone);
    LayoutChoice independent = descend();
    if (independent.cost < following.cost) return independent;
    chosen_ = std::move(followers);
    return following;
  }

  std::vector<std::string> explain() {
    std::vector<std::string> reasons;
    reasons.reserve(chosen_.size());
    for (size_t node = 0; node < chosen_.size(); ++node) {
      const Candidate* chosen = chosen_[node];
      const Candidate* rival = cheapestBut(chosen, node, std::numeric_limits<double>::infinity());
      std::optional<PricedLayout> runnerUp = rival != nullptr ? std::optional(itemize(node, rival)) : std::nullopt;
      reasons.push_back(explainLayout(itemize(node, chosen), runnerUp, std::ssize(*candidates_[node])));
    }
    return reasons;
  }

 private:
  using TypeId = PriceList::TypeId;

  using OperandKey = std::tuple<Storage, std::optional<Dims>, bool, TypeId>;

  struct Candidate {
    Layout placement;
    std::vector<TypeId> operands;
    /// What does not depend on other kernels: compute, streams and working memory.
    double cost = 0;
    /// The same if no neighbour suited it, so that every tile had to be moved.
    double costAlone = 0;
    double computeCycles = 0;
    double streamCycles = 0;
    double sramCost = 0;
    /// For each operand, if it were the one that had to be moved.
    std::vector<int64_t> sliceCounts;
  };
  struct Use {
    size_t node = 0;
    size_t operand = 0;
  };
  struct Edge {
    TypeId external;
    Use writer;
    std::vector<Use> readers;
  };

  /// Repeated layers have equal kernels, which share their candidates.
  const std::vector<Candidate>& candidatesFor(const Dataflow::Node& node) {
    std::vector<OperandKey> operands;
    operands.reserve(node.operands.size());
    for (const int id : node.operands) {
      const Dataflow::Tensor& tensor = dataflow_.tensors[id];
      operands.emplace_back(tensor.storage, tensor.rowDimsIfCut, tensor.isBlock, edges_[id].external);
    }
    const auto [entry, isNew] = candidatesByKernel_.try_emplace({node.work, node.sampleDims, operands});
    std::vector<Candidate>& candidates = entry->second;
    if (!isNew) return candidates;
    // A tensor that all samples share, such as a table of positions, may fit only if the samples leave their rows.
    std::set<Layout> priced;
    for (const Dims& sampleDims : {node.sampleDims, Dims()}) {
      for (const Layout& placement : placementsOf(node.work, sampleDims, rectangle_))
        if (priced.insert(placement).second) candidates.push_back(price(node, placement));
      std::ranges::stable_sort(candidates, {}, &Candidate::cost);
      if (sampleDims.empty() || candidates.front().sramCost == 0) break;
    }
    return candidates;
  }

  Candidate price(const Dataflow::Node& node, const Layout& placement) {
    const Computation& work = node.work;
    const std::vector<Dims> subscripts = work.einsum.subscripts();
    const int64_t budgetBytes = options_.stagingBudgetBytes();
    Candidate candidate{.placement = placement, .computeCycles = kernelCycles(options_.wafer, work, placement)};
    candidate.cost = candidate.computeCycles;
    // What the tiles take beyond an even share.
    std::vector<StagedShape> surpluses;
    int64_t surplusBytes = 0;
    double weightCost = 0;
    for (size_t i = 0; i < subscripts.size(); ++i) {
      const Dataflow::Tensor& tensor = dataflow_.tensors[node.operands[i]];
      BufferType type = tensor.type;
      type.layout = i < work.einsum.inputs.size() ? operandLayout(placement, work.extents, subscripts[i])
                                                  : resultLayout(placement, work.extents, subscripts[i], work.combine);
      const TypeId id = candidate.operands.emplace_back(prices_.idOf(type));
      const int64_t wholeExtent = elementCount(
          extentsOf(work.extents, without(without(subscripts[i], placement.axes[kX].dims), placement.axes[kY].dims)));
      candidate.sliceCounts.push_back(std::clamp<int64_t>(prices_.bytes(id) / budgetBytes, 1, wholeExtent));
      if (tensor.storage == Storage::Iota) continue;
      if (tensor.storage == Storage::External && dataflow_.isStage) {
        weightCost += static_cast<double>(prices_.bytes(id)) * cyclesPerKeptByte_ +
                      excessCost(prices_.bytes(id), options_.wafer.usableSramBytes() / 2);
        continue;
      }
      if (tensor.storage == Storage::External) {
        const double cycles = streamCycles(type, options_);
        candidate.streamCycles += cycles;
        candidate.cost += cycles;
      } else if (const std::optional<Dims>& rows = tensor.rowDimsIfCut) {
        BufferType usual = tensor.type;
        usual.layout = Layout{rectangle_, {{{without(allDims(usual.shape.size()), *rows)}, {*rows}}}};
        candidate.cost += stagingCycles(prices_.idOf(usual), id, candidate, i, /*mayRunAhead=*/!tensor.isBlock);
      }
      surplusBytes +=
          surpluses.emplace_back(subscripts[i], prices_.bytes(id) - type.tensorBytes() / rectangle_.peCount()).bytes;
    }
    const int64_t thinnestBytes = chooseSlicing(work, placement, surpluses, budgetBytes / 4).stagedBytes;
    const int64_t limitBytes = options_.wafer.usableSramBytes() / options_.sramParts().thinnestStaging;
    candidate.sramCost = excessCost(thinnestBytes, limitBytes) + weightCost;
    candidate.cost += candidate.sramCost;
    candidate.costAlone = candidate.cost + static_cast<double>(surplusBytes) * kCyclesPerMovedByte;
    return candidate;
  }

  double roundsOf(size_t node) const { return static_cast<double>(dataflow_.nodes[node].rounds); }

  /// Of a movement to or from a kernel, in as many slices as it takes. In a long loop a gather hides behind the kernel.
  double stagingCycles(TypeId source, TypeId destination, const Candidate& kernel, size_t operand,
                       bool mayRunAhead = true) {
    constexpr double kShareOfDatapath = 0.3;
    const int64_t slices = kernel.sliceCounts[operand];
    const PriceList::Price whole = prices_.price(source, destination);
    if (mayRunAhead && whole.canRunAhead && makesALongLoop(slices, 1))
      return std::max(kShareOfDatapath * whole.cycles, whole.cycles - kernel.computeCycles);
    return slices == 1 || whole.cycles == 0 ? whole.cycles : prices_.price(source, destination, slices).cycles;
  }
  double stagingCost(TypeId source, TypeId destination, const Use& use) {
    return roundsOf(use.node) * stagingCycles(source, destination, *chosen_[use.node], use.operand);
  }

  /// Copies of a tensor that stays may take only a small part of SRAM.
  double restingCost(TypeId resting, const Edge& edge) const {
    const int64_t bytes = prices_.bytes(resting);
    const int64_t evenBytes = prices_.type(resting).tensorBytes() / rectangle_.peCount();
    const int64_t sramBytes = options_.wafer.usableSramBytes();
    const double shareOfStep =
        static_cast<double>(edge.readers.back().node - edge.writer.node) / static_cast<double>(chosen_.size());
    return static_cast<double>(bytes) * shareOfStep * options_.cyclesPerHeldByte() +
           excessCost(bytes, std::clamp(3 * evenBytes, sramBytes / 12, sramBytes / 4));
  }

  double keptCost(int tensor, TypeId resting) const {
    return static_cast<double>(dataflow_.tensors[tensor].heldCopies * prices_.bytes(resting)) * cyclesPerKeptByte_;
  }

  TypeId typeAt(const Use& use) const {
    return chosen_[use.node] != nullptr ? chosen_[use.node]->operands[use.operand] : PriceList::kUnknown;
  }

  /// The collectives and the room that a tensor takes between its writer and those readers that are placed. The second
  /// is also added to `roomCost`.
  double tensorCost(int tensor, double* roomCost = nullptr) {
    if (dataflow_.tensors[tensor].storage != Storage::Sram || dataflow_.tensors[tensor].rowDimsIfCut) return 0;
    const Edge& edge = edges_[tensor];
    const TypeId produced =
        dataflow_.tensors[tensor].isImported ? prices_.landing(typeAt(edge.readers.front())) : typeAt(edge.writer);
    double cost =
        dataflow_.tensors[tensor].isSpilled ? roundsOf(edge.writer.node) * prices_.cycles(produced, edge.external) : 0;
    if (edge.readers.empty()) {
      // A block of a joined tensor has no reader of its own, but is completed all the same.
      const bool isJoined = !dataflow_.tensors[tensor].isSpilled;
      if (!isJoined) return cost;
      const TypeId complete = prices_.resting(produced, PriceList::kUnknown);
      return stagingCost(produced, complete, edge.writer) + keptCost(tensor, complete);
    }

    const TypeId resting = prices_.resting(produced, typeAt(edge.readers.front()));
    const double room = roundsOf(edge.readers.back().node) * restingCost(resting, edge) + keptCost(tensor, resting);
    if (roomCost != nullptr) *roomCost += room;
    cost += stagingCost(produced, resting, edge.writer) + room;
    const Use* previous = nullptr;
    for (const Use& reader : edge.readers) {
      const TypeId needed = typeAt(reader);
      if (needed == PriceList::kUnknown) continue;
      const bool shares =
          previous != nullptr && typeAt(*previous) == needed &&
          worthKeeping(prices_.type(needed), static_cast<int64_t>(reader.node - previous->node), options_);
      if (!shares) cost += stagingCost(resting, needed, reader);
      previous = &reader;
    }
    return cost;
  }

  /// Moves the kernel there, and gives all that it then costs.
  double costAt(size_t node, const Candidate* candidate, double* roomCost = nullptr) {
    chosen_[node] = candidate;
    double cost = roundsOf(node) * candidate->cost;
    for (const int tensor : dataflow_.nodes[node].operands) cost += tensorCost(tensor, roomCost);
    return cost;
  }

  /// Likewise, for one round and by cause.
  PricedLayout itemize(size_t node, const Candidate* candidate) {
    double room = 0;
    const double all = costAt(node, candidate, &room) / roundsOf(node);
    const double sram = room / roundsOf(node) + candidate->sramCost;
    return {.placement = candidate->placement,
            .computeCycles = candidate->computeCycles,
            .streamCycles = candidate->streamCycles,
            .movementCycles = all - sram - candidate->computeCycles - candidate->streamCycles,
            .sramPenalty = sram};
  }

  /// Null if none costs less than `lowest`. It leaves the kernel anywhere.
  const Candidate* cheapestBut(const Candidate* excluded, size_t node, double lowest) {
    const Candidate* best = nullptr;
    for (const Candidate& candidate : *candidates_[node]) {
      if (roundsOf(node) * candidate.cost >= lowest) break;
      if (&candidate == excluded) continue;
      if (const double cost = costAt(node, &candidate); cost < lowest) {
        lowest = cost;
        best = &candidate;
      }
    }
    return best;
  }

  /// Returns whether the kernel moved.
  bool improve(size_t node) {
    const Candidate* before = chosen_[node];
    const Candidate* better =
        cheapestBut(before, node, before != nullptr ? costAt(node, before) : std::numeric_limits<double>::infinity());
    chosen_[node] = better != nullptr ? better : before;
    return better != nullptr;
  }

  LayoutChoice descend() {
    // A kernel needs another look only once a neighbour has moved.
    std::vector isStale(chosen_.size(), true);
    for (int sweep = 0; sweep < kMostSweeps; ++sweep)
      for (size_t step = 0; step < chosen_.size(); ++step) {
        const size_t node = sweep % 2 == 0 ? step : chosen_.size() - 1 - step;
        if (isStale[node] && improve(node))
          for (const int tensor : dataflow_.nodes[node].operands) {
            if (dataflow_.tensors[tensor].storage != Storage::Sram) continue;
            isStale[edges_[tensor].writer.node] = true;
            for (const Use& reader : edges_[tensor].readers) isStale[reader.node] = true;
          }
        isStale[node] = false;
      }
    LayoutChoice choice;
    for (size_t node = 0; node < chosen_.size(); ++node) {
      choice.placements.push_back(chosen_[node]->placement);
      choice.cost += roundsOf(node) * chosen_[node]->cost;
    }
    for (int tensor = 0; tensor < std::ssize(edges_); ++tensor) choice.cost += tensorCost(tensor);
    return choice;
  }

  const Dataflow& dataflow_;
  Rectangle rectangle_;
  const CompileOptions& options_;
  double cyclesPerKeptByte_;
  PriceList prices_;
  std::vector<Edge> edges_;
  std::map<std::tuple<Computation, Dims, std::vector<OperandKey>>, std::vector<Candidate>> candidatesByKernel_;
  std::vector<const std::vector<Candidate>*> candidates_;
  std::vector<const Candidate*> chosen_;
};

}  // namespace

LayoutChoice searchLayouts(const Dataflow& dataflow, const Rectangle& rectangle, const CompileOptions& options,
                           double cyclesPerKeptByte) {
  const auto search = std::make_shared<LayoutSearch>(dataflow, rectangle, options, cyclesPerKeptByte);
  LayoutChoice choice = search->run();
  choice.explain = [search] { return search->explain(); };
  return choice;
}

}  // namespace waferloom
