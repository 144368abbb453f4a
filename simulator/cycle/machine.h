// The state of every router and core during one run. What a cycle touches is kept apart from what it seldom does.
#pragma once

#include <array>
#include <limits>
#include <vector>

#include "ir/program/pe_directory.h"
#include "ir/program/wafer.h"
#include "simulator/cycle/agenda.h"
#include "simulator/cycle/engine.h"
#include "simulator/host_pages.h"

namespace waferloom::cycle {

/// An index into `Machine::queueWords`.
using QueueId = uint32_t;
using QueuesByDirection = std::array<QueueId, pe::kDirections.size()>;

/// Starts fetching an object into the host's caches.
template <typename Object>
void prefetch(const Object& object, size_t bytes = sizeof(Object)) {
  const auto* start = reinterpret_cast<const char*>(&object);
  for (size_t offset = 0; offset < bytes - 1; offset += kCacheLineBytes) __builtin_prefetch(start + offset, 1);
  __builtin_prefetch(start + bytes - 1, 1);
}

/// For the next cache line of a vector: the host cannot foresee thousands of PEs' strides by itself.
inline void prefetchBeyond(int64_t address) {
  __builtin_prefetch(std::bit_cast<const void*>(address + kCacheLineBytes), 1);
}

/// One colour of one router, at the current step of its route.
struct Lane {
  QueueId input = 0;
  QueuesByDirection outputs;
  uint32_t node = 0;
  uint32_t waveletsLeft = 0;
  uint32_t readyAt = 0;
  pe::Direction from = pe::Ramp;
  pe::Directions to = 0;
  /// The number of directions in `to`; 0 once the route has ended.
  unsigned char fanOut = 0;
  /// No other lane uses its links, so it cannot be disturbed and need not wait for the clock.
  bool isAlone = false;

  /// What it stores in its core's stead; see `Delivery`.
  uint32_t deliveriesLeft = 0;
  int32_t deliveryStrideBytes = 0;
  int64_t deliveryAddress = 0;
};

struct LaneRoute {
  QueuesByDirection inputs;
  uint32_t step = 0;
};

/// An operand of a running instruction: a queue, or else the next element in memory.
struct Cursor {
  Queue* queue = nullptr;
  int64_t address = 0;
  int32_t strideBytes = 0;
  /// After this many, `Microthread::runs` has the next run.
  uint32_t elementsLeft = 0;
};

struct Microthread {
  static constexpr size_t kOperands = 4;
  struct NextRun {
    const pe::Span* run = nullptr;
    int64_t bufferAddress = 0;
  };

  uint32_t elementsLeft = 0;
  uint32_t readyAt = 0;
  uint32_t ticksPerElement = 0;
  pe::Opcode opcode = pe::Opcode::Copy;
  unsigned char elementBytes = 0;
  unsigned char sourceCount = 0;
  pe::Scalar scalar = pe::Scalar::F32;
  /// It stores whole wavelets, and as fast as a ramp can bring them.
  bool isPlainReceive = false;
  /// The destination, then the sources.
  std::array<Cursor, kOperands> operands;
  std::array<NextRun, kOperands> runs;
  const pe::Instruction* instruction = nullptr;
};

struct Core {
  static constexpr Cycle kNever = std::numeric_limits<Cycle>::max();
  /// An instruction without `async` runs on the first of `microthreads`; `async n` runs on the one after n.
  static constexpr int kOwnMicrothread = 0;

  Microthread* microthreads = nullptr;
  /// One bit for each.
  uint32_t running = 0;
  /// When its task goes on. Never while that waits, or if there is none.
  Cycle resumeAt = 0;
  Ticks datapathFreeAt = 0;
  /// The end of a local instruction or kernel call. Microthreads push it back by what they take of the datapath.
  Ticks computingUntil = 0;
  Ticks computeTicks = 0;
  Link rampUp;

  Microthread& firstRunning() const { return microthreads[std::countr_zero(running)]; }
};

/// Where a core is in its code.
struct Sequencer {
  struct Frame {
    const pe::Block* block = nullptr;
    uint32_t next = 0;
    uint32_t repeatsLeft = 0;
  };
  enum class Awaits : unsigned char { Nothing, Microthread, Barrier };

  uint32_t node = 0;
  uint32_t code = 0;
  std::array<Frame, pe::kDeepestRepeat + 1> frames;
  unsigned char depth = 0;
  Awaits awaits = Awaits::Nothing;
  unsigned char awaitedMicrothread = 0;
  uint64_t activeTasks = 0;
  std::array<uint32_t, pe::kRegisters> registers = {};
  Cycle waitingSince = 0;
  int64_t waitingCycles = 0;
  Cycle endedAt = 0;
  /// That of its latest instruction, and when it came to that place.
  int place = 0;
  Cycle placeSince = 0;
};

/// Neighbouring rows, which one host thread steps.
struct alignas(128) Band {
  Agenda lanes;
  Agenda cores;
  /// Wake-ups for other bands' lanes, handed over when the bands meet.
  std::vector<std::pair<Actor, Cycle>> outbox;
  std::vector<Actor> due;
  /// Since the bands last met.
  int64_t steps = 0;
  std::vector<CycleCounters::Place> places;

  /// Wakes the other side of a queue, a core of this band or any lane, for a change that it can use from `cycle`.
  ///
  /// An actor that knows when it can go on wakes itself, so this matters only if it `mayBeWaiting` for that change.
  /// Of another band's lane, which may be running, that cannot be asked.
  template <typename Question>
  void notify(Actor actor, bool isCore, Cycle cycle, Cycle now, const Question& mayBeWaiting) {
    if (!isCore && !lanes.owns(actor)) [[unlikely]] {
      post(actor, cycle);
      return;
    }
    if (mayBeWaiting()) (isCore ? cores : lanes).wake(actor, cycle, now);
  }
  [[gnu::noinline]] void post(Actor lane, Cycle cycle) { outbox.emplace_back(lane, cycle); }
};

struct Machine {
  /// Wires a verified program up. The ports all fall into the first band.
  Machine(const pe::Program& program, const pe::Directory& directory, const Wafer& wafer, int bandCount,
          bool runsAhead);
  /// About what the constructor would allocate.
  static int64_t hostBytes(const pe::Program& program, const pe::Directory& directory, const Wafer& wafer);

  /// Makes a lane follow step `step` of its route, or stop if there is none.
  void enterStep(Actor lane, uint32_t step);

  /// Whether one microthread has a core to itself until it ends. Ports can be woken by a barrier, and share their
  /// memory.
  bool hasLoneMicrothread(Actor id) const {
    return cores[id].resumeAt == Core::kNever && std::has_single_bit(cores[id].running) && id >= portCount && runsAhead;
  }

  /// Whether a core's time goes into `Band::places`.
  bool isTimed(Actor id) const { return id >= portCount || portCount == cores.size(); }

  Queue& queue(QueueId id) { return *std::launder(reinterpret_cast<Queue*>(&queueWords[id])); }
  const Queue& queue(QueueId id) const { return *std::launder(reinterpret_cast<const Queue*>(&queueWords[id])); }

  const pe::Program& program;
  const pe::Directory& directory;
  const Wafer& wafer;
  Cycle hopCycles;
  Cycle rampCycles;
  bool runsAhead;

  /// The links' queues, then the cores'.
  LargeVector<uint64_t> queueWords;
  /// Out of each node's router; the ramp's leads down to the core. Empty for a direction that no route takes.
  std::array<LargeVector<Link>, pe::kDirections.size()> links;
  LargeVector<Lane> lanes;
  LargeVector<LaneRoute> laneRoutes;

  LargeVector<Microthread> microthreads;
  LargeVector<Core> cores;
  LargeVector<Sequencer> sequencers;
  /// The first cores are the ports'.
  Actor portCount = 0;
  Actor portsAtBarrier = 0;

  std::vector<Band> bands;
};

}  // namespace waferloom::cycle
