#include "simulator/cycle/machine.h"

#include <bit>
#include <cmath>
#include <utility>

#include "ir/program/timing.h"

namespace waferloom::cycle {
namespace {

Link linkWith(double cyclesPerWavelet) {
  return {.ticksPerWavelet = static_cast<uint32_t>(std::llround(cyclesPerWavelet * static_cast<double>(ticksAt(1))))};
}

int64_t microthreadCount(const pe::Code& code) {
  int highest = -1;
  for (const pe::Task& task : code.tasks)
    pe::walk(task.body, [&](const pe::Instruction& instruction) {
      if (const auto* vector = std::get_if<pe::Vector>(&instruction.action))
        highest = std::max(highest, vector->microthread.value_or(highest));
    });
  return highest + 2;
}

/// What the cores that run one code need. A queue also holds the wavelets that are on its ramp.
struct CoreNeeds {
  pe::QueueUse colors;
  int64_t microthreads;
  std::vector<int64_t> queueCapacities;

  CoreNeeds(const pe::Code& code, const Wafer& wafer) : colors(code), microthreads(microthreadCount(code)) {
    const auto onRamp = static_cast<int64_t>(wafer.rampCycles);
    for (size_t i = 0; i < colors.inputs.size(); ++i) queueCapacities.push_back(wafer.inputQueueWords[i] + onRamp);
    for (size_t i = 0; i < colors.outputs.size(); ++i) queueCapacities.push_back(wafer.outputQueueWords[i] + onRamp);
  }
};

/// Counted first, so that nothing moves once it is pointed to.
struct Census {
  std::vector<CoreNeeds> needs;
  /// What keeps a link busy while word of room comes back, and the buffer.
  int64_t linkCapacity;
  int64_t cores = 0;
  int64_t microthreads = 0;
  int64_t linkQueueWords = 0;
  int64_t coreQueueWords = 0;
  pe::Directions directions = 0;

  Census(const pe::Program& program, const pe::Directory& directory, const Wafer& wafer)
      : linkCapacity(2 * static_cast<int64_t>(wafer.hopCycles) + wafer.routerBufferWords) {
    for (const pe::Code& code : program.codes) needs.emplace_back(code, wafer);
    for (int64_t node = 0; node < directory.nodeCount(); ++node) {
      for (const int64_t lane : directory.lanesOf(node)) {
        const int incoming = std::popcount<pe::Directions>(directory.inputsOf(lane) & ~bitOf(pe::Ramp));
        linkQueueWords += incoming * Queue::wordsFor(linkCapacity);
        directions |= directory.outputsOf(lane);
      }
      const std::optional<int> code = directory.codeOf(node);
      if (!code) continue;
      ++cores;
      microthreads += needs[*code].microthreads;
      for (const int64_t capacity : needs[*code].queueCapacities) coreQueueWords += Queue::wordsFor(capacity);
    }
  }
};

class Wirer {
 public:
  explicit Wirer(Machine& machine)
      : machine_(machine), directory_(machine.directory), census_(machine.program, directory_, machine.wafer) {}

  void wire(int bandCount) {
    if (!std::in_range<QueueId>(census_.linkQueueWords + census_.coreQueueWords)) throw std::bad_alloc();
    machine_.queueWords.resize(census_.linkQueueWords + census_.coreQueueWords);
    machine_.microthreads.resize(census_.microthreads);
    machine_.cores.reserve(census_.cores);
    machine_.sequencers.reserve(census_.cores);
    machine_.lanes.resize(directory_.firstLaneOf(directory_.nodeCount()));
    machine_.laneRoutes.resize(machine_.lanes.size());
    addLinks();

    const auto [width, rows] = machine_.program.area().size;
    for (int64_t band = 0; band < bandCount; ++band) {
      const Interval nodes = {rows * band / bandCount * width, rows * (band + 1) / bandCount * width};
      const auto firstCore = static_cast<Actor>(machine_.cores.size());
      for (int64_t node = nodes.begin; node < nodes.end; ++node) addNode(node);
      if (nodes.empty()) continue;
      machine_.bands.push_back({Agenda(directory_.firstLaneOf(nodes.begin), directory_.firstLaneOf(nodes.end)),
                                Agenda(firstCore, machine_.cores.size())});
    }
  }

 private:
  Link rampOf(int64_t node) const {
    const int64_t width = machine_.program.size[kX];
    return linkWith(node < width ? portCyclesPerWavelet(machine_.wafer, width) : machine_.wafer.cyclesPerWavelet);
  }

  void addLinks() {
    for (const pe::Direction direction : pe::kDirections)
      if (census_.directions & bitOf(direction))
        machine_.links[direction].assign(directory_.nodeCount(), linkWith(machine_.wafer.cyclesPerWavelet));
    if (census_.directions & bitOf(pe::Ramp))
      std::fill_n(machine_.links[pe::Ramp].begin(), machine_.program.size[kX], rampOf(0));
  }

  QueueId addQueue(int64_t& nextWord, int64_t capacity, Actor producer, Actor consumer) {
    Queue& queue = *new (&machine_.queueWords[nextWord]) Queue(capacity);
    queue.producer = producer;
    queue.consumer = consumer;
    return std::exchange(nextWord, nextWord + Queue::wordsFor(capacity));
  }

  void addNode(int64_t node) {
    for (const int64_t lane : directory_.lanesOf(node)) {
      machine_.lanes[lane].node = node;
      machine_.lanes[lane].isAlone =
          machine_.runsAhead && std::ranges::none_of(directory_.lanesOf(node), [&](int64_t other) {
            return other != lane && (directory_.outputsOf(other) & directory_.outputsOf(lane));
          });
      for (const pe::Direction from : {pe::West, pe::East, pe::North, pe::South}) {
        if (!(directory_.inputsOf(lane) & bitOf(from))) continue;
        const int64_t feeding =
            directory_.lane(directory_.neighbor(node, from).value(), directory_.routeOf(lane).color).value();
        machine_.laneRoutes[lane].inputs[from] = machine_.lanes[feeding].outputs[opposite(from)] =
            addQueue(nextLinkWord_, census_.linkCapacity, feeding, lane);
      }
    }
    if (const std::optional<int> code = directory_.codeOf(node)) addCore(node, *code);
    for (const int64_t lane : directory_.lanesOf(node)) machine_.enterStep(lane, 0);
  }

  void addCore(int64_t node, int code) {
    const auto core = static_cast<Actor>(machine_.cores.size());
    const CoreNeeds& needs = census_.needs[code];
    machine_.cores.push_back({.microthreads = &machine_.microthreads[usedMicrothreads_], .rampUp = rampOf(node)});
    usedMicrothreads_ += needs.microthreads;
    machine_.sequencers.push_back({.node = static_cast<uint32_t>(node),
                                   .code = static_cast<uint32_t>(code),
                                   .frames = {{{&machine_.program.codes[code].tasks.front().body}}},
                                   .depth = 1});
    if (node < machine_.program.size[kX]) ++machine_.portCount;

    auto capacity = needs.queueCapacities.begin();
    for (const auto& [color, place] : needs.colors.inputs) {
      const int64_t lane = directory_.lane(node, color).value();
      machine_.lanes[lane].outputs[pe::Ramp] = addQueue(nextCoreWord_, *capacity++, lane, core);
    }
    for (const auto& [color, place] : needs.colors.outputs) {
      const int64_t lane = directory_.lane(node, color).value();
      machine_.laneRoutes[lane].inputs[pe::Ramp] = addQueue(nextCoreWord_, *capacity++, core, lane);
    }
  }

  Machine& machine_;
  const pe::Directory& directory_;
  Census census_;
  int64_t nextLinkWord_ = 0;
  int64_t nextCoreWord_ = census_.linkQueueWords;
  int64_t usedMicrothreads_ = 0;
};

}  // namespace

Machine::Machine(const pe::Program& program, const pe::Directory& directory, const Wafer& wafer, int bandCount,
                 bool runsAhead)
    : program(program),
      directory(directory),
      wafer(wafer),
      hopCycles(static_cast<Cycle>(wafer.hopCycles)),
      rampCycles(static_cast<Cycle>(wafer.rampCycles)),
      runsAhead(runsAhead) {
  Wirer(*this).wire(bandCount);
}

int64_t Machine::hostBytes(const pe::Program& program, const pe::Directory& directory, const Wafer& wafer) {
  const Census census(program, directory, wafer);
  return (census.linkQueueWords + census.coreQueueWords) * int64_t{sizeof(uint64_t)} +
         directory.nodeCount() * std::popcount(census.directions) * int64_t{sizeof(Link)} +
         directory.firstLaneOf(directory.nodeCount()) * int64_t{sizeof(Lane) + sizeof(LaneRoute)} +
         census.microthreads * int64_t{sizeof(Microthread)} + census.cores * int64_t{sizeof(Core) + sizeof(Sequencer)};
}

void Machine::enterStep(Actor lane, uint32_t step) {
  const std::vector<pe::RouteStep>& steps = directory.routeOf(lane).steps;
  laneRoutes[lane].step = step;
  Lane& state = lanes[lane];
  if (step == steps.size()) {
    state.fanOut = 0;
    return;
  }
  const auto& [from, to, wavelets] = steps[step];
  // The control wavelet that moves a switch takes a cycle. Filters, which choose the outputs, take none.
  if (step > 0 && from != state.from) ++state.readyAt;
  state.from = from;
  state.to = to;
  state.fanOut = std::popcount(to);
  state.input = laneRoutes[lane].inputs[from];
  state.waveletsLeft = wavelets.value_or(std::numeric_limits<uint32_t>::max());
}

}  // namespace waferloom::cycle
