// Negotiated congestion, after McMurchie and Ebeling's PathFinder (FPGA 1995). Transfers may share routers at first.
// Sharing gets dearer in each sweep, and a booking that has clashed stays dearer, until those with a choice give way.
#include "passes/pipeline/negotiation.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "ir/program/phases.h"

namespace waferloom {
namespace {

class Negotiation {
 public:
  explicit Negotiation(const std::vector<StageTransfer>& transfers)
      : transfers_(transfers), order_(transfers.size()), rivals_(transfers.size()) {
    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::stable_sort(order_, std::greater(), [&](size_t i) { return std::ranges::min(transfers[i].cycles); });
    const auto routersOf = [&](size_t i, bool columnsFirst) {
      return routersBetween(transfers[i].source, transfers[i].destination, columnsFirst);
    };
    for (const size_t one : order_)
      for (const size_t other : order_)
        for (const bool own : {false, true})
          for (const bool theirs : {false, true})
            if (one != other && overlap(routersOf(one, own), routersOf(other, theirs)))
              rivals_[one][own].emplace_back(other, theirs);
  }

  std::optional<std::vector<Booking>> settle(int64_t turns) {
    constexpr int kMostSweeps = 24;
    constexpr int64_t kUnbooked = -1;
    bookings_.assign(transfers_.size(), {kUnbooked});
    history_.assign(transfers_.size(), {std::vector<double>(turns), std::vector<double>(turns)});
    const double longestCycles = std::max(1.0, std::ranges::min(transfers_[order_.front()].cycles));
    double clashCycles = longestCycles / 2;
    for (int sweep = 0; sweep < kMostSweeps; ++sweep, clashCycles *= 1.3) {
      for (const size_t transfer : order_) rebook(transfer, turns, clashCycles);
      bool isSettled = true;
      for (const size_t transfer : order_) {
        const auto [turn, columnsFirst] = bookings_[transfer];
        if (clashesOf(transfer, columnsFirst, turns)[turn] == 0) continue;
        history_[transfer][columnsFirst][turn] += clashCycles / 4;
        isSettled = false;
      }
      if (isSettled) return bookings_;
    }
    return std::nullopt;
  }

 private:
  /// In each turn.
  std::vector<int> clashesOf(size_t transfer, bool columnsFirst, int64_t turns) const {
    std::vector<int> clashes(turns);
    for (const auto& [other, theirs] : rivals_[transfer][columnsFirst])
      if (bookings_[other].turn >= 0 && bookings_[other].columnsFirst == theirs) ++clashes[bookings_[other].turn];
    return clashes;
  }

  /// A transfer costs its own time, and again what it adds to its turn.
  void rebook(size_t transfer, int64_t turns, double clashCycles) {
    std::vector<double> turnCycles(turns);
    for (size_t other = 0; other < transfers_.size(); ++other)
      if (const auto [turn, columnsFirst] = bookings_[other]; other != transfer && turn >= 0)
        turnCycles[turn] = std::max(turnCycles[turn], transfers_[other].cycles[columnsFirst]);
    double lowest = std::numeric_limits<double>::infinity();
    for (const bool columnsFirst : {false, true}) {
      const double cycles = transfers_[transfer].cycles[columnsFirst];
      const std::vector<int> clashes = clashesOf(transfer, columnsFirst, turns);
      for (int64_t turn = 0; turn < turns; ++turn) {
        const double cost = cycles + std::max(0.0, cycles - turnCycles[turn]) + clashes[turn] * clashCycles +
                            history_[transfer][columnsFirst][turn];
        if (cost < lowest) std::tie(lowest, bookings_[transfer]) = std::pair(cost, Booking{turn, columnsFirst});
      }
    }
  }

  const std::vector<StageTransfer>& transfers_;
  /// From the longest.
  std::vector<size_t> order_;
  /// For each transfer and route: the others, with their routes, that share a router with it.
  std::vector<std::array<std::vector<std::pair<size_t, bool>>, 2>> rivals_;
  std::vector<Booking> bookings_;
  std::vector<std::array<std::vector<double>, 2>> history_;
};

}  // namespace

std::vector<Booking> negotiateRoutes(const std::vector<StageTransfer>& transfers) {
  if (transfers.empty()) return {};
  Negotiation negotiation(transfers);
  for (int64_t turns = 1;; turns += 1 + turns / 16)
    if (std::optional<std::vector<Booking>> bookings = negotiation.settle(turns)) return std::move(*bookings);
}

}  // namespace waferloom
