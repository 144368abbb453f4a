// Skips to the next cycle in which something happens. Nothing crosses a link in less than a hop's time, so for that
// long bands of rows run side by side without hearing from each other.
#include "simulator/cycle/engine.h"

#include "ir/program/pe_verify.h"
#include "ir/program/timing.h"
#include "simulator/cycle/cores.h"
#include "simulator/cycle/deadlock.h"
#include "simulator/cycle/routers.h"
#include "simulator/host_threads.h"
#include "support/error.h"
#include "support/parallel_for.h"
#include "support/text.h"

namespace waferloom {
namespace cycle {
namespace {

/// Below this many steps between meetings, handing bands to other threads costs more than it saves.
constexpr int64_t kStepsWorthSharing = 512;
constexpr int64_t kStepsBetweenReports = 1 << 20;

void requireCycles(const Wafer& wafer, std::string_view what, double cycles, double lowest, bool mustBeWhole = false) {
  constexpr double kLongestCycles = 1000;
  if (cycles < lowest || cycles > kLongestCycles || (mustBeWhole && cycles != std::floor(cycles)))
    fail(Status::Unsupported, "on {}, {} is {}; the cycle engine takes {} from {} to {}", wafer.name, what, cycles,
         mustBeWhole ? "whole numbers" : "values", lowest, kLongestCycles);
}

/// Steps the actors that are due. A large machine lies far outside the host's caches, so while one is stepped, the
/// state of those some way behind it is fetched, and then what that state points to.
template <typename FetchState, typename FetchRest, typename Step>
void stepDue(Band& band, Agenda& agenda, Cycle now, const FetchState& fetchState, const FetchRest& fetchRest,
             const Step& step) {
  constexpr size_t kLead = 8;
  constexpr size_t kMostThatStayCached = 1 << 11;
  agenda.takeDue(now, band.due);
  const std::span<const Actor> due = band.due;
  band.steps += std::ssize(due);
  const size_t fetching = due.size() > kMostThatStayCached ? due.size() - 2 * kLead : 0;
  for (size_t i = 0; i < due.size(); ++i) {
    if (i < fetching) {
      fetchState(due[i + 2 * kLead]);
      fetchRest(due[i + kLead]);
    }
    step(due[i]);
  }
}

[[gnu::flatten]] void stepBand(Machine& machine, CoreMemory& memory, Band& band, Cycle now) {
  stepDue(
      band, band.lanes, now, [&](Actor lane) { prefetch(machine.lanes[lane]); },
      [&](Actor lane) { prefetchLinks(machine, machine.lanes[lane]); },
      [&](Actor lane) { stepLane(machine, band, lane, now); });
  stepDue(
      band, band.cores, now, [&](Actor core) { prefetch(machine.cores[core]); },
      [&](Actor core) { prefetchMicrothread(machine.cores[core]); },
      [&](Actor core) { stepCore(machine, memory, band, core, now); });
}

/// Hands over the wake-ups that cross between bands, and returns the next cycle in which anything is due.
std::optional<Cycle> meet(std::vector<Band>& bands, Cycle now) {
  for (size_t i = 0; i < bands.size(); ++i) {
    for (const auto& [lane, cycle] : bands[i].outbox)
      bands[i > 0 && bands[i - 1].lanes.owns(lane) ? i - 1 : i + 1].lanes.wake(lane, cycle, now);
    bands[i].outbox.clear();
  }
  std::optional<Cycle> next;
  for (const Band& band : bands)
    for (const Agenda* agenda : {&band.lanes, &band.cores})
      if (const std::optional<Cycle> due = agenda->next(now)) next = std::min(next.value_or(*due), *due);
  return next;
}

CycleCounters countersOf(const Machine& machine) {
  CycleCounters counters;
  counters.nodes.resize(machine.directory.nodeCount());
  for (const pe::Direction direction : pe::kDirections)
    for (size_t node = 0; node < machine.links[direction].size(); ++node) {
      const Link& link = machine.links[direction][node];
      counters.nodes[node].links[direction] = {link.wavelets, link.waitingCycles};
      if (direction != pe::Ramp) counters.waveletHops += link.wavelets;
    }
  for (size_t core = 0; core < machine.cores.size(); ++core) {
    const Sequencer& sequencer = machine.sequencers[core];
    CycleCounters::Node& node = counters.nodes[sequencer.node];
    node.computeCycles = cycleAt(machine.cores[core].computeTicks);
    node.waitingCycles = sequencer.waitingCycles;
    node.sent = {machine.cores[core].rampUp.wavelets, machine.cores[core].rampUp.waitingCycles};
    counters.cycles = std::max(counters.cycles, sequencer.endedAt);
  }
  counters.places.resize(machine.program.places.size());
  for (const Band& band : machine.bands)
    for (size_t place = 0; place < band.places.size(); ++place) {
      counters.places[place].cycles += band.places[place].cycles;
      counters.places[place].waitingCycles += band.places[place].waitingCycles;
    }
  return counters;
}

}  // namespace
}  // namespace cycle

class CycleEngine::Simulation {
 public:
  Simulation(const pe::Program& program, Wafer wafer, const std::vector<RoutineFunction>& routines,
             ExternalMemory& external, const EngineOptions& options)
      : program_(program),
        wafer_(std::move(wafer)),
        directory_(program),
        memory_{TileStore(program.local, {1, 1}, external, memoryBesideMachine(options))},
        threads_(options.threads),
        runsAhead_(options.runsAhead) {
    pe::verifyRoutes(program, directory_);
    threads_.execute([&] { memory_.store.sram().touch(); });
    for (const Instruction& kernel : program.local.body)
      memory_.kernels.emplace_back(program.local, kernel, routines, memory_.store);
    for (BufferId id = 0; id < std::ssize(program.local.buffers); ++id) {
      const Buffer& buffer = program.local.buffers[id];
      const bool isExternal = buffer.storage == Storage::External && !buffer.part;
      memory_.externalAddresses.push_back(isExternal ? memory_.store.write(id, {0, 0}, 0).origin : 0);
      if (isExternal && !buffer.isPersistent())
        std::memset(at<std::byte>(memory_.externalAddresses.back()), 0, buffer.type.hostBytes());
    }
  }

  CycleCounters run(const std::function<void(int64_t)>& onProgress) {
    cycle::Machine machine(program_, directory_, wafer_, threads_.count(), runsAhead_);
    threads_.execute([&] { runToStandstill(machine, onProgress); });
    if (const std::string explanation = explainStandstill(machine); !explanation.empty())
      fail(Status::RunFailed, "{}: {}", program_.places[program_.place], explanation);
    return cycle::countersOf(machine);
  }

  TileStore& store() { return memory_.store; }

 private:
  int64_t memoryBesideMachine(const EngineOptions& options) const {
    const int64_t bytes = cycle::Machine::hostBytes(program_, directory_, wafer_);
    if (bytes > options.memoryBytes())
      fail(Status::Unsupported,
           "the routers and cores of '{}' need {} of host memory, and the host has {}; use fewer PEs",
           program_.local.name, formatBytes(static_cast<double>(bytes)),
           formatBytes(static_cast<double>(options.memoryBytes())));
    // Temporaries beside the wafer all live for the whole run.
    int64_t left = options.memoryBytes() - bytes;
    for (const Buffer& buffer : program_.local.buffers) {
      if (buffer.storage != Storage::External || buffer.part) continue;
      if (buffer.type.hostBytes() > left)
        fail(Status::Unsupported, "{}: {} takes {}, and the host has {} left; make it smaller",
             program_.places[buffer.origin.index], describe(buffer),
             formatBytes(static_cast<double>(buffer.type.hostBytes())), formatBytes(static_cast<double>(left)));
      if (!buffer.isPersistent()) left -= buffer.type.hostBytes();
    }
    return left;
  }

  void runToStandstill(cycle::Machine& machine, const std::function<void(int64_t)>& onProgress) {
    std::vector<cycle::Band>& bands = machine.bands;
    for (cycle::Band& each : bands) each.places.resize(program_.places.size());
    auto band = bands.begin();
    for (cycle::Actor core = 0; core < machine.cores.size(); ++core) {
      while (!band->cores.owns(core)) ++band;
      band->cores.wake(core, 0, -1);
    }
    int64_t steps = std::ssize(machine.cores);
    int64_t unreportedSteps = 0;
    for (cycle::Cycle now = 0;;) {
      const cycle::Cycle last = now + machine.hopCycles - 1;
      const auto step = [&](size_t index) {
        for (cycle::Cycle each = now; each <= last; ++each) cycle::stepBand(machine, memory_, bands[index], each);
      };
      if (steps >= cycle::kStepsWorthSharing && bands.size() > 1) {
        parallelFor(std::ssize(bands), step, Dealing::Fixed);
      } else {
        for (size_t index = 0; index < bands.size(); ++index) step(index);
      }
      steps = 0;
      for (cycle::Band& stepped : bands) steps += std::exchange(stepped.steps, 0);
      unreportedSteps += steps;
      if (unreportedSteps >= cycle::kStepsBetweenReports && onProgress) {
        unreportedSteps = 0;
        onProgress(now);
      }
      const std::optional<cycle::Cycle> next = cycle::meet(bands, last);
      if (!next) return;
      // Well before the last, since wavelets are stamped ahead.
      if (*next > kMostCycles)
        fail(Status::Unsupported, "'{}' runs for more than {} cycles, which is the cycle engine's limit",
             program_.local.name, withCommas(kMostCycles));
      now = *next;
    }
  }

  static constexpr cycle::Cycle kMostCycles = 2'000'000'000;
  static_assert(kMostCycles < cycle::kLastCycle);

  const pe::Program& program_;
  Wafer wafer_;
  pe::Directory directory_;
  cycle::CoreMemory memory_;
  HostThreads threads_;
  bool runsAhead_;
};

void CycleEngine::requireSteppable(const Wafer& wafer) {
  cycle::requireCycles(wafer, "hop_cycles", wafer.hopCycles, 1, true);
  cycle::requireCycles(wafer, "ramp_cycles", wafer.rampCycles, 1, true);
  cycle::requireCycles(wafer, "cycles_per_wavelet", wafer.cyclesPerWavelet, 1);
  cycle::requireCycles(wafer, "fabric_setup_cycles", wafer.fabricSetupCycles, 0);
  for (const pe::Opcode opcode : {pe::Opcode::Copy, pe::Opcode::MultiplyAdd})
    for (const pe::Scalar scalar : {pe::Scalar::F32, pe::Scalar::F16})
      cycle::requireCycles(wafer, "an element's time, from a rate per cycle,", elementCycles(wafer, opcode, scalar), 0);
}

CycleEngine::CycleEngine(const pe::Program& program, const Wafer& wafer, const std::vector<RoutineFunction>& routines,
                         ExternalMemory& external, const EngineOptions& options) {
  pe::verifyParts(program, wafer);
  requireSteppable(wafer);
  if (std::ranges::any_of(program.codes,
                          [](const pe::Code& code) { return code.pes.front()[kY].begin == pe::kPortRow; }))
    cycle::requireCycles(
        wafer, "a port's time for a wavelet, from external_link_bytes_per_second and external_memory_bytes_per_second,",
        portCyclesPerWavelet(wafer, program.size[kX]), 1);
  simulation_ = std::make_unique<Simulation>(program, wafer, routines, external, options);
}

CycleEngine::~CycleEngine() = default;

CycleCounters CycleEngine::run(const std::function<void(int64_t)>& onProgress) { return simulation_->run(onProgress); }
TileStore& CycleEngine::memory() { return simulation_->store(); }

}  // namespace waferloom
