#include "passes/cost/reduce_cycles.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "ir/program/timing.h"

namespace waferloom {
namespace {

/// Each function gives the cycle in which the root starts on its last child's wavelets.
class ReduceTimes {
 public:
  ReduceTimes(const Wafer& wafer, const ReduceLine& line)
      : wafer_(wafer),
        line_(line),
        setup_(wafer.fabricSetupCycles),
        tile_(static_cast<double>(line.wavelets) *
              std::max(wafer.cyclesPerWavelet, elementCycles(wafer, pe::Opcode::Add))) {}

  double tile() const { return tile_; }

  double chain(int64_t members) const { return setup_ + static_cast<double>(members - 1) * edge(1); }

  /// Each sender's first wavelet takes a hop longer than the one before, and its router a cycle to switch.
  double star() const {
    return chain(2) + static_cast<double>(line_.members - 2) * std::max(tile_, line_.hopsApart * wafer_.hopCycles);
  }

  double twoPhase() const {
    const int64_t size = twoPhaseGroupSize(line_.members);
    const int64_t groups = ceilDiv(line_.members, size);
    if (groups == 1) return chain(size);
    const double fromLastGroup = chain(line_.members - (groups - 1) * size) + edge(size);
    const double ownGroupDone = chain(size) + tile_ + (groups > 2 ? setup_ : 0);
    return std::max(fromLastGroup, ownGroupDone) + static_cast<double>(groups - 2) * edge(size);
  }

  /// Its children lead subtrees of 1, 2, 4, ... members, and the last child whatever remains.
  double tree() const {
    std::vector<double> ofPowers;
    for (int64_t members = 1; members < line_.members; members *= 2)
      ofPowers.push_back(subtree(members, ofPowers, setup_));
    return subtree(line_.members, ofPowers, 0);
  }

 private:
  double edge(int64_t membersApart) const {
    return stageCycles(wafer_) + static_cast<double>(membersApart) * line_.hopsApart * wafer_.hopCycles;
  }

  /// All but the root need a second instruction, and so `lastSetup`, to send their last child's wavelets on.
  double subtree(int64_t members, const std::vector<double>& ofPowers, double lastSetup) const {
    if (members == 1) return setup_;
    double ready = setup_;
    int64_t child = 1;
    for (size_t power = 0; 2 * child < members; child *= 2, ++power)
      ready = std::max(ready, ofPowers[power] + edge(child)) + tile_;
    return std::max(ready + (child > 1 ? lastSetup : 0), subtree(members - child, ofPowers, setup_) + edge(child));
  }

  const Wafer& wafer_;
  ReduceLine line_;
  double setup_;
  double tile_;
};

}  // namespace

std::string_view toString(ReduceAlgorithm algorithm) {
  constexpr std::array kNames = {"star", "chain", "tree", "two_phase"};
  return kNames.at(static_cast<size_t>(algorithm));
}

int64_t twoPhaseGroupSize(int64_t members) { return static_cast<int64_t>(std::ceil(std::sqrt(members))); }

double reduceCycles(const Wafer& wafer, const ReduceLine& line, ReduceAlgorithm algorithm) {
  if (line.members <= 1) return 0;
  const ReduceTimes times(wafer, line);
  switch (algorithm) {
    case ReduceAlgorithm::Star:
      return times.star() + times.tile();
    case ReduceAlgorithm::Chain:
      return times.chain(line.members) + times.tile();
    case ReduceAlgorithm::Tree:
      return times.tree() + times.tile();
    default:
      return times.twoPhase() + times.tile();
  }
}

ReduceAlgorithm cheapestReduce(const Wafer& wafer, const ReduceLine& line) {
  return std::ranges::min(kReduceAlgorithms, {},
                          [&](ReduceAlgorithm algorithm) { return reduceCycles(wafer, line, algorithm); });
}

}  // namespace waferloom
