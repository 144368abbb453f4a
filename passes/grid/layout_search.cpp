// A local search: sweeps move one kernel at a time to its best placement given its neighbours, until none moves.
// A chain of kernels can hold each other in a poor layout, so it runs from two starts: each kernel following those
// before it, and each kernel at its own best.
#include "passes/grid/layout_search.h"

#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <unordered_map>

#include "passes/cost/cycles.h"
#include "passes/grid/conversions.h"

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

/// Only splits that are contiguous in some tensor are tried: others make every operand awkward.
///
/// Under weight streaming a sample keeps to its own rows of PEs, so that only weights and their gradients travel the
/// length of a column. The y split therefore starts with the samples.
std::set<Layout> placementsOf(const Dataflow::Node& node, const Rectangle& rectangle) {
  const auto keepsSamplesInRows = [&](const Dims& y) {
    return node.sampleDims.empty() || rectangle.size[kY] == 1 || (!y.empty() && contains(node.sampleDims, y.front()));
  };
  const auto splitsAlong = [&](int axis, const Dims& dims) { return runsOf(rectangle.size[axis] > 1 ? dims : Dims()); };
  const std::vector<Dims> tensors = node.work.einsum.subscripts();
  std::set<Layout> placements;
  for (const Dims& yTensor : tensors)
    for (const Dims& y : splitsAlong(kY, yTensor))
      for (const Dims& xTensor : tensors)
        for (const Dims& x : splitsAlong(kX, without(xTensor, y)))
          if (keepsSamplesInRows(y)) placements.insert({rectangle, {{{x}, {y}}}});
  return placements;
}

/// Numbers the distinct buffer types, so that the search compares integers and prices each movement once.
class PriceList {
 public:
  using TypeId = uint32_t;
  static constexpr TypeId kUnknown = std::numeric_limits<TypeId>::max();

  explicit PriceList(const Wafer& wafer) : wafer_(wafer) {}

  TypeId idOf(const BufferType& type) {
    const auto [entry, isNew] = ids_.try_emplace(type, types_.size());
    if (isNew) types_.emplace_back(&entry->first, type.slotBytes());
    return entry->second;
  }
  const BufferType& type(TypeId id) const { return *types_[id].first; }
  int64_t bytes(TypeId id) const { return types_[id].second; }

  double cycles(TypeId source, TypeId destination) {
    const auto [entry, isNew] = cycles_.try_emplace(pairOf(source, destination));
    if (isNew && !holdsAlready(type(source), type(destination)))
      entry->second = movementCost(wafer_, type(source), type(destination)).total();
    return entry->second;
  }

  TypeId resting(TypeId produced, TypeId firstUse) {
    if (!type(produced).layout.value().partial()) return produced;
    const auto [entry, isNew] = resting_.try_emplace(pairOf(produced, firstUse));
    if (isNew) {
      BufferType reduced = type(produced);
      reduced.layout = restingLayout(reduced, firstUse == kUnknown ? std::nullopt : type(firstUse).layout);
      entry->second = idOf(reduced);
    }
    return entry->second;
  }

 private:
  static bool holdsAlready(const BufferType& held, const BufferType& needed) {
    return held.layout && needed.layout && held.layout->covers(*needed.layout, held.shape);
  }
  static uint64_t pairOf(TypeId high, TypeId low) { return uint64_t{high} << 32U | low; }

  const Wafer& wafer_;
  std::map<BufferType, TypeId> ids_;
  std::vector<std::pair<const BufferType*, int64_t>> types_;
  std::unordered_map<uint64_t, double> cycles_;
  std::unordered_map<uint64_t, TypeId> resting_;
};

class LayoutSearch {
 public:
  LayoutSearch(const Dataflow& dataflow, const Rectangle& rectangle, const CompileOptions& options)
      : dataflow_(dataflow), rectangle_(rectangle), options_(options), prices_(options.wafer) {
    for (const Dataflow::Tensor& tensor : dataflow.tensors) edges_.push_back({.external = prices_.idOf(tensor.type)});
    for (size_t node = 0; node < dataflow.nodes.size(); ++node) {
      const auto& [work, operands, sampleDims] = dataflow.nodes[node];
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
    for (size_t node = 0; node < chosen_.size(); ++node)
      chosen_[node] = &*std::ranges::min_element(*candidates_[node], {}, &Candidate::costAlone);
    LayoutChoice independent = descend();
    return independent.cost < following.cost ? std::move(independent) : std::move(following);
  }

 private:
  using TypeId = PriceList::TypeId;

  struct Candidate {
    Layout placement;
    std::vector<TypeId> operands;
    /// What does not depend on other kernels: compute, streams and working memory.
    double cost = 0;
    /// The same if no neighbour suited it, so that every tile had to be moved.
    double costAlone = 0;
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
    std::vector<std::pair<Storage, TypeId>> operands;
    operands.reserve(node.operands.size());
    for (const int tensor : node.operands)
      operands.emplace_back(dataflow_.tensors[tensor].storage, edges_[tensor].external);
    const auto [entry, isNew] = candidatesByKernel_.try_emplace({node.work, node.sampleDims, operands});
    if (isNew)
      for (const Layout& placement : placementsOf(node, rectangle_)) entry->second.push_back(price(node, placement));
    return entry->second;
  }

  Candidate price(const Dataflow::Node& node, const Layout& placement) {
    const Computation& work = node.work;
    const std::vector<Dims> subscripts = work.einsum.subscripts();
    Candidate candidate{.placement = placement, .cost = kernelCycles(options_.wafer, work, placement)};
    // What the tiles take beyond an even share, in the thinnest slices of each dimension in turn, or (last) unsliced.
    std::vector<int64_t> surplusBytes(work.extents.size() + 1);
    for (size_t i = 0; i < subscripts.size(); ++i) {
      const Dataflow::Tensor& tensor = dataflow_.tensors[node.operands[i]];
      BufferType type = tensor.type;
      type.layout = i < work.einsum.inputs.size() ? operandLayout(placement, work.extents, subscripts[i])
                                                  : resultLayout(placement, work.extents, subscripts[i], work.combine);
      const TypeId id = candidate.operands.emplace_back(prices_.idOf(type));
      if (tensor.storage == Storage::Iota) continue;
      if (tensor.storage == Storage::External) candidate.cost += prices_.cycles(edges_[node.operands[i]].external, id);
      const int64_t surplus = prices_.bytes(id) - type.tensorBytes() / rectangle_.peCount();
      for (const int dim : allDims(surplusBytes.size()))
        surplusBytes[dim] += surplus / (contains(subscripts[i], dim) && !placement.splits(dim) ? work.extents[dim] : 1);
    }
    candidate.cost += excessCost(std::ranges::min(surplusBytes), options_.stagingBudgetBytes());
    candidate.costAlone = candidate.cost + static_cast<double>(surplusBytes.back()) * kCyclesPerMovedByte;
    return candidate;
  }

  double restingCost(int64_t bytes, const Edge& edge) const {
    const double shareOfStep =
        static_cast<double>(edge.readers.back().node - edge.writer.node) / static_cast<double>(chosen_.size());
    return static_cast<double>(bytes) * shareOfStep * options_.cyclesPerHeldByte() +
           excessCost(bytes, options_.wafer.usableSramBytes() / 4);
  }

  TypeId typeAt(const Use& use) const {
    return chosen_[use.node] != nullptr ? chosen_[use.node]->operands[use.operand] : PriceList::kUnknown;
  }

  /// The collectives and the room that a tensor takes between its writer and those readers that are placed.
  double tensorCost(int tensor) {
    if (dataflow_.tensors[tensor].storage != Storage::Sram) return 0;
    const Edge& edge = edges_[tensor];
    const TypeId produced = typeAt(edge.writer);
    double cost = dataflow_.tensors[tensor].isSpilled ? prices_.cycles(produced, edge.external) : 0;
    if (edge.readers.empty()) return cost;

    const TypeId resting = prices_.resting(produced, typeAt(edge.readers.front()));
    cost += prices_.cycles(produced, resting) + restingCost(prices_.bytes(resting), edge);
    const Use* previous = nullptr;
    for (const Use& reader : edge.readers) {
      const TypeId needed = typeAt(reader);
      if (needed == PriceList::kUnknown) continue;
      const bool shares =
          previous != nullptr && typeAt(*previous) == needed &&
          worthKeeping(prices_.type(needed), static_cast<int64_t>(reader.node - previous->node), options_);
      if (!shares) cost += prices_.cycles(resting, needed);
      previous = &reader;
    }
    return cost;
  }

  /// Returns whether the kernel moved.
  bool improve(size_t node) {
    const auto costWith = [&](const Candidate* candidate) {
      chosen_[node] = candidate;
      double cost = candidate->cost;
      for (const int tensor : dataflow_.nodes[node].operands) cost += tensorCost(tensor);
      return cost;
    };
    const Candidate* before = chosen_[node];
    const Candidate* best = before;
    double lowest = before != nullptr ? costWith(before) : std::numeric_limits<double>::infinity();
    for (const Candidate& candidate : *candidates_[node]) {
      if (candidate.cost >= lowest) continue;
      if (const double cost = costWith(&candidate); cost < lowest) {
        lowest = cost;
        best = &candidate;
      }
    }
    chosen_[node] = best;
    return best != before;
  }

  LayoutChoice descend() {
    bool moved = true;
    for (int sweep = 0; moved && sweep < kMostSweeps; ++sweep) {
      moved = false;
      for (size_t node = 0; node < chosen_.size(); ++node)
        moved |= improve(sweep % 2 == 0 ? node : chosen_.size() - 1 - node);
    }
    LayoutChoice choice;
    for (const Candidate* candidate : chosen_) {
      choice.placements.push_back(candidate->placement);
      choice.cost += candidate->cost;
    }
    for (int tensor = 0; tensor < std::ssize(edges_); ++tensor) choice.cost += tensorCost(tensor);
    return choice;
  }

  const Dataflow& dataflow_;
  Rectangle rectangle_;
  const CompileOptions& options_;
  PriceList prices_;
  std::vector<Edge> edges_;
  std::map<std::tuple<Computation, Dims, std::vector<std::pair<Storage, TypeId>>>, std::vector<Candidate>>
      candidatesByKernel_;
  std::vector<const std::vector<Candidate>*> candidates_;
  std::vector<const Candidate*> chosen_;
};

}  // namespace

LayoutChoice searchLayouts(const Dataflow& dataflow, const Rectangle& rectangle, const CompileOptions& options) {
  return LayoutSearch(dataflow, rectangle, options).run();
}

}  // namespace waferloom
