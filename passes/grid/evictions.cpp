// Runs the schedule without data. When SRAM is full, the tensor goes that costs least for the room and the time that it
// frees, as in dynamic tensor rematerialization (Kirisame et al., 2021), but knowing each tensor's next use.
//
// It is dropped if computing it again takes less time than sending it, and else spilled. The tensors that others are
// computed from grow dearer with each that is dropped, so they end up as checkpoints, spaced by the speed of the link.
#include "passes/grid/evictions.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <optional>
#include <set>
#include <tuple>
#include <utility>

namespace waferloom {
namespace {

using Kind = ScheduledAction::Kind;

class EvictionPlanner {
 public:
  EvictionPlanner(const Schedule& schedule, int64_t budgetBytes, double spillPrice)
      : schedule_(schedule),
        budgetBytes_(budgetBytes),
        spillPrice_(spillPrice),
        states_(schedule.tensors.size()),
        visits_(schedule.steps.size()) {
    for (int step = 0; step < std::ssize(schedule.steps); ++step) {
      for (const int tensor : schedule.steps[step].inputs) states_[tensor].uses.insert(step);
      for (const int tensor : schedule.steps[step].streamedInputs) states_[tensor].isStreamed = true;
    }
  }

  std::vector<ScheduledAction> plan() && {
    for (now_ = 0; now_ < std::ssize(schedule_.steps); ++now_) {
      const Schedule::Step& step = schedule_.steps[now_];
      run(Kind::Run, now_, step.outputs);
      for (const int tensor : step.streamedOutputs) states_[tensor].isSpilled = true;
      for (const int tensor : std::set(resident_))
        if (!nextUse(tensor, now_ + 1)) release(tensor);
    }
    std::erase_if(actions_, std::mem_fn(&Timed::isForgone));
    for (size_t action = 0; action < actions_.size(); ++action)
      if (actions_[action].what.kind == Kind::Fetch) fetchEarlier(action);
    std::vector<ScheduledAction> actions;
    actions.reserve(actions_.size());
    for (Timed& action : actions_) actions.push_back(std::move(action.what));
    return actions;
  }

 private:
  struct State {
    std::set<int> uses;
    bool isSpilled = false;
    bool isStreamed = false;
    /// The longest chain of dropped tensors that starts from it.
    double burdenCycles = 0;
    /// What recomputing it has cost so far.
    double spentCycles = 0;
    /// While it is dropped: the spill that would have saved it, as an index into `actions_`.
    std::optional<size_t> forgoneSpill;
    /// How many steps in the making have gathered it already.
    int holders = 0;
  };
  struct Timed {
    ScheduledAction what;
    int64_t usedBytes = 0;
    double cycles = 0;
    bool isForgone = false;
  };
  /// What computing a tensor again takes, and from which tensors that are at hand it starts.
  struct Chain {
    double cycles = 0;
    std::vector<int> starts;
  };

  int64_t bytesOf(int tensor) const { return schedule_.tensors[tensor].bytes; }

  std::optional<int> nextUse(int tensor, int from) const {
    const auto use = states_[tensor].uses.lower_bound(from);
    return use != states_[tensor].uses.end() ? std::optional(*use) : std::nullopt;
  }

  void admit(int tensor) {
    if (resident_.insert(tensor).second) usedBytes_ += bytesOf(tensor);
    states_[tensor].forgoneSpill.reset();
  }

  void spill(int tensor) {
    if (std::exchange(states_[tensor].isSpilled, true)) return;
    actions_.push_back({{Kind::Spill, tensor}, usedBytes_});
    fetchReserveBytes_ = std::clamp(bytesOf(tensor), fetchReserveBytes_, budgetBytes_ / 8);
  }

  void release(int tensor) {
    if (states_[tensor].isStreamed) spill(tensor);
    resident_.erase(tensor);
    usedBytes_ -= bytesOf(tensor);
  }

  void run(Kind kind, int number, const std::vector<int>& outputs) {
    const Schedule::Step& step = schedule_.steps[number];
    // Fetching comes last, so that it holds no room while the others are computed.
    for (const int input : step.inputs) {
      if (!resident_.contains(input) && !states_[input].isSpilled) recover(input);
      ++states_[input].holders;
    }
    for (const int input : step.streamedInputs) spill(input);
    int64_t neededBytes = step.scratchBytes;
    for (const int output : outputs) neededBytes += bytesOf(output);
    for (const int input : step.inputs) neededBytes += resident_.contains(input) ? 0 : bytesOf(input);
    makeRoom(neededBytes, step.inputs);

    for (const int input : step.inputs) {
      if (!resident_.contains(input)) actions_.push_back({{Kind::Fetch, input}, usedBytes_ + bytesOf(input)});
      admit(input);
      --states_[input].holders;
    }
    for (const int output : outputs) admit(output);

    actions_.push_back({{kind, number, outputs}, usedBytes_ + step.scratchBytes, step.cycles});
  }

  /// Recomputing can feed on itself. Once it has made the program many times as long, spills count as free.
  double priceOfSpill(int tensor) const {
    constexpr int64_t kMostRerunsOfAStep = 4;
    return reruns_ > kMostRerunsOfAStep * std::ssize(schedule_.steps)
               ? 0
               : spillPrice_ * schedule_.tensors[tensor].transferCycles;
  }

  /// What a tensor was to be computed from may have gone too. If that has made it dear, it is spilled after all.
  void recover(int tensor) {
    State& state = states_[tensor];
    if (const std::optional<size_t> spill = std::exchange(state.forgoneSpill, std::nullopt)) {
      const double limitCycles = 2 * priceOfSpill(tensor) - state.spentCycles;
      state.isSpilled = chainOf(tensor, limitCycles).cycles > limitCycles;
      actions_[*spill].isForgone = !state.isSpilled;
      if (state.isSpilled) return;
    }
    const int writer = schedule_.tensors[tensor].writer;
    state.spentCycles += schedule_.steps[writer].cycles;
    std::vector<int> outputs = schedule_.steps[writer].outputs;
    std::erase_if(outputs,
                  [&](int other) { return other != tensor && (resident_.contains(other) || !nextUse(other, now_)); });
    ++reruns_;
    run(Kind::Rerun, writer, outputs);
  }

  /// Stops once it is beyond `limitCycles`.
  Chain chainOf(int tensor, double limitCycles) {
    ++visit_;
    Chain chain;
    for (std::vector open = {schedule_.tensors[tensor].writer}; !open.empty() && chain.cycles <= limitCycles;) {
      const int step = open.back();
      open.pop_back();
      if (std::exchange(visits_[step], visit_) == visit_) continue;
      chain.cycles += schedule_.steps[step].cycles;
      for (const int input : schedule_.steps[step].inputs) {
        const bool isAtHand = states_[input].isSpilled || (resident_.contains(input) && nextUse(input, now_));
        if (!isAtHand) open.push_back(schedule_.tensors[input].writer);
        if (isAtHand && std::ranges::count(chain.starts, input) == 0) chain.starts.push_back(input);
      }
    }
    // A checkpoint and one more are needed about then anyway. Any further start is kept, or fetched, only for this.
    constexpr size_t kFreeStarts = 2;
    const auto transferOf = [&](int start) { return schedule_.tensors[start].transferCycles; };
    std::ranges::stable_sort(chain.starts, std::greater(), transferOf);
    for (size_t start = kFreeStarts; start < chain.starts.size(); ++start)
      chain.cycles += transferOf(chain.starts[start]);
    return chain;
  }

  /// Absent if the tensor is better spilled.
  std::optional<Chain> chainIfDropped(int tensor) {
    const State& state = states_[tensor];
    if (state.isSpilled || state.isStreamed || state.holders > 0) return std::nullopt;
    const double limitCycles = priceOfSpill(tensor) - state.burdenCycles - state.spentCycles;
    Chain chain = chainOf(tensor, limitCycles);
    if (chain.cycles > limitCycles) return std::nullopt;

    return chain;
  }

  double evictionScore(int tensor) {
    const State& state = states_[tensor];
    const std::optional<int> use = state.holders > 0 ? now_ : nextUse(tensor, now_);
    if (!use) return 0;
    const std::optional<Chain> chain = chainIfDropped(tensor);
    const double cycles =
        chain ? chain->cycles + state.burdenCycles
              : std::max(priceOfSpill(tensor), schedule_.tensors[tensor].transferCycles) * (state.isSpilled ? 0.5 : 1);
    return cycles / static_cast<double>(bytesOf(tensor)) / (*use - now_ + 1);
  }

  void evict(int tensor) {
    const std::optional<int> use = states_[tensor].holders > 0 ? now_ : nextUse(tensor, now_);
    if (const std::optional<Chain> chain = use ? chainIfDropped(tensor) : std::nullopt) {
      for (const int start : chain->starts) {
        states_[start].burdenCycles =
            std::max(states_[start].burdenCycles, chain->cycles + states_[tensor].burdenCycles);
        if (!nextUse(start, *use)) states_[start].uses.insert(*use);
      }
      states_[tensor].forgoneSpill = actions_.size();
      actions_.push_back({.what = ScheduledAction{Kind::Spill, tensor}, .usedBytes = usedBytes_, .isForgone = true});
    } else if (use) {
      spill(tensor);
    }
    release(tensor);
  }

  /// Once tensors have been spilled it also makes room for one to arrive early, but not at the cost of one in use.
  void makeRoom(int64_t neededBytes, const std::vector<int>& kept) {
    while (usedBytes_ + neededBytes + fetchReserveBytes_ > budgetBytes_) {
      const bool isUrgent = usedBytes_ + neededBytes > budgetBytes_;
      std::optional<int> cheapest;
      double lowest = std::numeric_limits<double>::infinity();
      for (const int tensor : resident_) {
        if (std::ranges::count(kept, tensor) > 0 || (!isUrgent && !isIdle(tensor))) continue;
        if (const double score = evictionScore(tensor); score < lowest)
          std::tie(lowest, cheapest) = std::pair(score, tensor);
      }
      if (!cheapest) return;
      evict(*cheapest);
    }
  }

  /// Whether so much happens before its next use that a transfer would hide behind it.
  bool isIdle(int tensor) const {
    const std::optional<int> use = nextUse(tensor, now_);
    double cycles = 0;
    for (int step = now_; use && step < *use && cycles <= 2 * schedule_.tensors[tensor].transferCycles; ++step)
      cycles += schedule_.steps[step].cycles;
    return states_[tensor].holders == 0 && cycles > 2 * schedule_.tensors[tensor].transferCycles;
  }

  /// As far as there is room, and until the weights that share the link with it leave enough time.
  void fetchEarlier(size_t action) {
    const int tensor = actions_[action].what.subject;
    const auto concerns = [&](const ScheduledAction& other) {
      if (other.kind == Kind::Spill || other.kind == Kind::Fetch)
        return other.kind == Kind::Fetch || other.subject == tensor;
      const Schedule::Step& step = schedule_.steps[other.subject];
      return std::ranges::count(step.inputs, tensor) + std::ranges::count(step.streamedOutputs, tensor) > 0;
    };
    for (double cycles = 0; action > 0 && cycles < 2 * schedule_.tensors[tensor].transferCycles; --action) {
      Timed& passed = actions_[action - 1];
      if (passed.usedBytes + bytesOf(tensor) > budgetBytes_ || concerns(passed.what)) return;
      passed.usedBytes += bytesOf(tensor);
      cycles += passed.cycles;
      std::swap(passed, actions_[action]);
    }
  }

  const Schedule& schedule_;
  int64_t budgetBytes_;
  double spillPrice_;
  int64_t fetchReserveBytes_ = 0;
  std::vector<State> states_;
  std::set<int> resident_;
  int64_t usedBytes_ = 0;
  int now_ = 0;
  int64_t reruns_ = 0;

  std::vector<Timed> actions_;
  /// For each step, the last search that came by.
  std::vector<int64_t> visits_;
  int64_t visit_ = 0;
};

}  // namespace

std::vector<ScheduledAction> planEvictions(const Schedule& schedule, int64_t budgetBytes, double spillPrice) {
  return EvictionPlanner(schedule, budgetBytes, spillPrice).plan();
}

}  // namespace waferloom
