#include "passes/pipeline/layers.h"

#include <numeric>

#include "ir/graph/location.h"
#include "passes/cost/cycles.h"
#include "passes/graph/residence.h"

namespace waferloom {
namespace {

double tensorBytesOf(mlir::Value tensor) { return static_cast<double>(bufferTypeOf(tensor).tensorBytes()); }

bool isLayer(mlir::Operation* kernel, mlir::Block& body) {
  auto lookup = mlir::dyn_cast<graph::LookupOp>(kernel);
  if (!lookup) return mlir::isa<graph::ProductOp>(kernel);
  const auto argument = mlir::dyn_cast<mlir::BlockArgument>(lookup.getValues());
  const bool isOfBatch = (argument && isBatch(argument)) || lookup.getValues().getDefiningOp<graph::TakeOp>();
  return !isOfBatch && storageOf(lookup.getValues(), body) == Storage::External;
}

}  // namespace

LayerLine::LayerLine(mlir::func::FuncOp function, const CompileOptions& options) : peCount_(options.peCount()) {
  mlir::Block& body = *bodiesOnWafer(function).front();
  for (const graph::StructuredOp kernel : body.getOps<graph::StructuredOp>()) {
    if (roundsAWeight(kernel)) continue;
    const bool isBackward =
        graph::originOf(kernel->getLoc()).isBackward || llvm::any_of(kernel->getOperands(), [&](mlir::Value input) {
          const auto writer = memberOf_.find(input.getDefiningOp());
          return writer != memberOf_.end() && members_[writer->second].isBackward;
        });
    memberOf_[kernel] = members_.size();
    members_.push_back({kernel, isBackward ? 0 : placeCount_++, isBackward});
  }
  placeCount_ = std::max(placeCount_, 1);
  placeBackward(body);
  weigh(options.wafer);
  findCuts(body);
}

/// Gradients flow only towards the start, so no kernel may lie beyond one whose result it reads.
void LayerLine::placeBackward(mlir::Block& body) {
  llvm::DenseMap<mlir::Value, std::vector<int>> forwardUses;
  for (const Member& member : members_)
    if (!member.isBackward)
      for (const mlir::Value tensor : graph::tensorsOf(member.kernel))
        if (storageOf(tensor, body) != Storage::Iota) forwardUses[tensor].push_back(member.place);

  // One that reads no gradient may run anywhere, and goes to its first reader.
  llvm::DenseSet<mlir::Operation*> unbound;
  for (Member& member : llvm::make_filter_range(members_, std::mem_fn(&Member::isBackward))) {
    int limit = placeCount_ - 1;
    bool readsAGradient = false;
    mlir::Value largestSaved;
    for (const mlir::Value input : member.kernel->getOperands()) {
      const auto writer = memberOf_.find(input.getDefiningOp());
      if (writer != memberOf_.end() && members_[writer->second].isBackward) {
        readsAGradient = true;
        if (!unbound.contains(writer->first)) limit = std::min(limit, members_[writer->second].place);
      } else if (forwardUses.contains(input) && (!largestSaved || tensorBytesOf(input) > tensorBytesOf(largestSaved))) {
        largestSaved = input;
      }
    }
    member.place = limit;
    if (largestSaved)
      for (const int place : forwardUses[largestSaved])
        if (place <= limit) member.place = place;
    if (!readsAGradient) unbound.insert(member.kernel);
  }
  for (mlir::Operation* kernel : unbound) {
    std::optional<int> latest;
    for (mlir::Operation* reader : kernel->getUsers())
      if (memberOf_.contains(reader)) latest = std::max(latest.value_or(0), members_[memberOf_[reader]].place);
    if (latest) members_[memberOf_[kernel]].place = *latest;
  }
}

void LayerLine::weigh(const Wafer& wafer) {
  cyclesBefore_.resize(placeCount_ + 1);
  kernelsBefore_.resize(placeCount_ + 1);
  for (const Member& member : members_) {
    const Computation work = mlir::cast<graph::StructuredOp>(member.kernel).computation();
    cyclesBefore_[member.place + 1] += leastKernelCycles(wafer, work, Layout());
    ++kernelsBefore_[member.place + 1];
  }
  std::partial_sum(cyclesBefore_.begin(), cyclesBefore_.end(), cyclesBefore_.begin());
  std::partial_sum(kernelsBefore_.begin(), kernelsBefore_.end(), kernelsBefore_.begin());
}

void LayerLine::findCuts(mlir::Block& body) {
  // By the place before which the cut is.
  std::vector<double> crossingBytes(placeCount_ + 1);
  for (const Member& member : members_)
    for (const mlir::Value result : member.kernel->getResults()) {
      Interval places = {member.place, member.place + 1};
      bool isSaved = false;
      for (mlir::Operation* user : result.getUsers()) {
        if (!memberOf_.contains(user)) continue;
        const Member& reader = members_[memberOf_[user]];
        places = places.around({reader.place, reader.place + 1});
        isSaved |= reader.isBackward && !member.isBackward;
      }
      crossingBytes[places.begin + 1] += tensorBytesOf(result);
      crossingBytes[places.end] -= tensorBytesOf(result);
      savedBytes_ += isSaved ? tensorBytesOf(result) : 0;
    }
  std::partial_sum(crossingBytes.begin(), crossingBytes.end(), crossingBytes.begin());

  std::optional<int> previous;
  for (const Member& member : members_) {
    if (member.isBackward || !isLayer(member.kernel, body)) continue;
    if (previous) {
      const auto* narrowest = std::min_element(&crossingBytes[*previous + 1], &crossingBytes[member.place + 1]);
      cuts_.push_back({static_cast<int>(narrowest - crossingBytes.data()), *narrowest});
    }
    previous = member.place;
  }
}

/// Areas make up for unequal stages, so balance counts for less than what crosses.
std::vector<int> LayerLine::cutInto(int64_t stages) const {
  constexpr double kLatencyCyclesPerKernel = 200;
  if (stages == 1) return {};
  std::vector<Cut> edges = {{0, 0}};
  edges.insert(edges.end(), cuts_.begin(), cuts_.end());
  edges.push_back({placeCount_, 0});
  std::vector<Cut> byBytes = cuts_;
  std::ranges::sort(byBytes, {}, &Cut::crossingBytes);
  const double usualBytes = std::max(1.0, byBytes[stages - 2].crossingBytes);
  const auto timeBefore = [&](const Cut& cut) {
    return cyclesBefore_[cut.place] * static_cast<double>(stages) / static_cast<double>(peCount_) +
           static_cast<double>(kernelsBefore_[cut.place]) * kLatencyCyclesPerKernel;
  };
  const double evenTime = timeBefore(edges.back()) / static_cast<double>(stages);

  // For each number of stages and the edge at which they end: the lowest cost, and where the last of them begins.
  using Way = std::pair<double, size_t>;
  std::vector best(stages + 1, std::vector(edges.size(), Way(std::numeric_limits<double>::infinity(), 0)));
  best[0][0].first = 0;
  for (int64_t count = 1; count <= stages; ++count)
    for (size_t end = count; end < edges.size(); ++end)
      for (size_t begin = count - 1; begin < end; ++begin) {
        const double size = (timeBefore(edges[end]) - timeBefore(edges[begin])) / evenTime;
        const double cost = best[count - 1][begin].first + size * size + edges[end].crossingBytes / usualBytes;
        best[count][end] = std::min(best[count][end], Way(cost, begin));
      }
  std::vector<int> places(stages - 1);
  for (size_t count = stages, edge = edges.size() - 1; count > 1; --count) {
    edge = best[count][edge].second;
    places[count - 2] = edges[edge].place;
  }
  return places;
}

}  // namespace waferloom
