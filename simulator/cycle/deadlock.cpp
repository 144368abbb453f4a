// Follows what each stuck core or lane waits for, until that leads in a circle or to one that has finished.
#include "simulator/cycle/deadlock.h"

#include <fmt/ranges.h>

#include <map>

namespace waferloom::cycle {
namespace {

struct Waiter {
  bool isCore;
  Actor id;
  /// The queue through which the one before it waits.
  const Queue* through = nullptr;
};

struct Account {
  std::string text;
  /// Absent if it has finished.
  std::optional<Waiter> waitsFor;
};

const Queue* starvingQueue(const Microthread& thread) {
  for (size_t source = 1; source <= thread.sourceCount; ++source)
    if (const Queue* queue = thread.operands[source].queue; queue != nullptr && queue->isEmpty()) return queue;
  return nullptr;
}

class WaitGraph {
 public:
  explicit WaitGraph(const Machine& machine) : machine_(machine), directory_(machine.directory) {}

  std::string explain() const {
    const auto isStuck = [&](Actor core) { return machine_.cores[core].running != 0 || isAtBarrier(core); };
    auto stuck = std::views::iota(Actor{0}, static_cast<Actor>(machine_.cores.size())) | std::views::filter(isStuck);
    if (const auto count = std::ranges::distance(stuck); count > 0)
      return follow({true, stuck.front()},
                    fmt::format("deadlock: {} can never go on", count == 1 ? "1 PE" : fmt::format("{} PEs", count)));
    for (Actor lane = 0; lane < machine_.lanes.size(); ++lane)
      if (holdsWavelets(lane))
        return follow({false, lane}, fmt::format("all code has ended, but wavelets of colour {} were never received",
                                                 directory_.routeOf(lane).color));
    return {};
  }

 private:
  bool isAtBarrier(Actor core) const { return machine_.sequencers[core].awaits == Sequencer::Awaits::Barrier; }

  bool holdsWavelets(Actor lane) const {
    const auto holds = [&](QueueId queue) { return !machine_.queue(queue).isEmpty(); };
    if ((directory_.outputsOf(lane) & bitOf(pe::Ramp)) && holds(machine_.lanes[lane].outputs[pe::Ramp])) return true;
    return std::ranges::any_of(pe::kDirections, [&](pe::Direction from) {
      return (directory_.inputsOf(lane) & bitOf(from)) && holds(machine_.laneRoutes[lane].inputs[from]);
    });
  }

  std::string follow(Waiter waiter, const std::string& headline) const {
    std::vector<std::string> lines;
    std::map<std::string, size_t> numbers;
    for (;;) {
      const Account account = waiter.isCore ? accountOfCore(waiter) : accountOfLane(waiter.id);
      if (const auto [entry, isNew] = numbers.try_emplace(account.text, lines.size() + 1); !isNew)
        return join(headline, lines,
                    fmt::format("That is {} again, so these wait in a circle. Let one of them receive "
                                "first, or make its send async.",
                                entry->second));
      lines.push_back(fmt::format("  {}. {}", lines.size() + 1, account.text));
      if (!account.waitsFor)
        return join(headline, lines, "Check that both sides agree on the number of wavelets, or of barriers.");
      waiter = *account.waitsFor;
    }
  }

  static std::string join(const std::string& headline, std::vector<std::string> lines, const std::string& advice) {
    constexpr int64_t kLinesAtEachEnd = 12;
    if (const int64_t hidden = std::ssize(lines) - 2 * kLinesAtEachEnd; hidden > 1) {
      lines.erase(lines.begin() + kLinesAtEachEnd + 1, lines.end() - kLinesAtEachEnd);
      lines[kLinesAtEachEnd] = fmt::format("  ... and {} more ...", hidden);
    }
    return fmt::format("{}. Each of these waits for the next:\n{}\n{}", headline, fmt::join(lines, "\n"), advice);
  }

  std::string name(int64_t node) const { return pe::nameOf(directory_.positionOf(node)); }

  /// The microthread that uses the queue, or else the one that holds the task up.
  int stuckMicrothread(const Waiter& waiter) const {
    const Core& core = machine_.cores[waiter.id];
    for (uint32_t running = core.running; running != 0 && waiter.through != nullptr; running &= running - 1)
      if (std::ranges::count(core.microthreads[std::countr_zero(running)].operands, waiter.through, &Cursor::queue) > 0)
        return std::countr_zero(running);
    const Sequencer& sequencer = machine_.sequencers[waiter.id];
    return sequencer.awaits == Sequencer::Awaits::Microthread ? sequencer.awaitedMicrothread
                                                              : std::countr_zero(core.running);
  }

  Account accountOfCore(const Waiter& waiter) const {
    const Sequencer& sequencer = machine_.sequencers[waiter.id];
    const std::string who = name(sequencer.node);
    if (isAtBarrier(waiter.id)) {
      Actor late = 0;
      while (isAtBarrier(late)) ++late;
      const Sequencer::Frame& frame = sequencer.frames[sequencer.depth - 1];
      return {fmt::format("{} waits at the barrier at {}", who, placeOf((*frame.block)[frame.next - 1].place)),
              Waiter{true, late}};
    }
    if (machine_.cores[waiter.id].running == 0)
      return {
          fmt::format("{} has finished its code at {}", who, placeOf(machine_.program.codes[sequencer.code].place))};

    const Microthread& thread = machine_.cores[waiter.id].microthreads[stuckMicrothread(waiter)];
    const Queue* starving = starvingQueue(thread);
    const Queue* queue = starving != nullptr ? starving : thread.operands[0].queue;
    const Actor lane = starving != nullptr ? queue->producer : queue->consumer;
    return {fmt::format("{} waits to {} {} more of {} wavelets on colour {}, at {}", who,
                        starving != nullptr ? "receive" : "send",
                        thread.elementsLeft + (starving != nullptr ? machine_.lanes[lane].deliveriesLeft : 0),
                        std::get<pe::Vector>(thread.instruction->action).length, directory_.routeOf(lane).color,
                        placeOf(thread.instruction->place)),
            Waiter{false, lane}};
  }

  Account accountOfLane(Actor id) const {
    const Lane& lane = machine_.lanes[id];
    const pe::Route& route = directory_.routeOf(id);
    const std::string who = fmt::format("the router of {}", name(lane.node));
    if (lane.fanOut == 0)
      return {fmt::format("{} is past the last step of its route for colour {}, at {}", who, route.color,
                          placeOf(route.place))};
    const auto link = [](pe::Direction direction) {
      return direction == pe::Ramp ? "ramp" : fmt::format("{} link", toString(direction));
    };
    const Queue& input = machine_.queue(lane.input);
    for (const pe::Direction to : pe::kDirections) {
      if (!(lane.to & bitOf(to))) continue;
      const Queue& output = machine_.queue(lane.outputs[to]);
      const bool isUnread = to == pe::Ramp && !output.isEmpty() && machine_.cores[output.consumer].running == 0;
      if ((!input.isEmpty() && output.isFull()) || isUnread)
        return {fmt::format("{} waits for colour {} to be taken off its {}", who, route.color, link(to)),
                Waiter{to == pe::Ramp, output.consumer, &output}};
    }
    return {fmt::format("{} waits for colour {} on its {}", who, route.color, link(lane.from)),
            Waiter{lane.from == pe::Ramp, input.producer, &input}};
  }

  const std::string& placeOf(int place) const { return machine_.program.places[place]; }

  const Machine& machine_;
  const pe::Directory& directory_;
};

}  // namespace

std::string explainStandstill(const Machine& machine) { return WaitGraph(machine).explain(); }

}  // namespace waferloom::cycle
