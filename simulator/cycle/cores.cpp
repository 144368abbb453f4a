// Tasks: a core runs one at a time, instruction by instruction. Every instruction takes at least a cycle.
#include "simulator/cycle/cores.h"

#include "ir/program/timing.h"
#include "support/error.h"
#include "support/overloaded.h"

namespace waferloom::cycle {
namespace {

Ticks toTicks(double cycles) {
  return std::llround(std::min(cycles, 2.0 * kLastCycle) * static_cast<double>(ticksAt(1)));
}

void resume(Machine& machine, Band& band, Actor id, Cycle cycle, Cycle now) {
  Sequencer& sequencer = machine.sequencers[id];
  if (std::exchange(sequencer.awaits, Sequencer::Awaits::Nothing) != Sequencer::Awaits::Nothing) {
    const Cycle waited = std::max<Cycle>(0, cycle - sequencer.waitingSince);
    sequencer.waitingCycles += waited;
    if (machine.isTimed(id)) band.places[sequencer.place].waitingCycles += waited;
  }
  machine.cores[id].resumeAt = cycle;
  band.cores.wake(id, cycle, now);
}

class TaskRunner {
 public:
  TaskRunner(Machine& machine, CoreMemory& memory, Band& band, Actor id, Cycle now)
      : machine_(machine),
        wafer_(machine.wafer),
        memory_(memory),
        band_(band),
        id_(id),
        core_(machine.cores[id]),
        sequencer_(machine.sequencers[id]),
        position_(machine.directory.positionOf(sequencer_.node)),
        now_(now) {}

  void run() {
    if (core_.computingUntil > ticksAt(now_)) {
      resumeAt(firstCycleFrom(core_.computingUntil));
      return;
    }
    while (sequencer_.depth > 0) {
      Sequencer::Frame& frame = sequencer_.frames[sequencer_.depth - 1];
      if (frame.next == frame.block->size()) {
        frame.next = 0;
        if (frame.repeatsLeft-- == 0) --sequencer_.depth;
        continue;
      }
      instruction_ = &(*frame.block)[frame.next];
      if (instruction_->place != sequencer_.place) enterPlace(instruction_->place);
      if (std::visit([this](const auto& action) { return this->start(action); }, instruction_->action)) ++frame.next;
      if (!std::holds_alternative<pe::Repeat>(instruction_->action)) return;
    }
    switchTask();
  }

 private:
  void resumeAt(Cycle cycle) { resume(machine_, band_, id_, std::max(cycle, now_ + 1), now_); }

  void enterPlace(int place) {
    const Cycle spent = now_ - std::exchange(sequencer_.placeSince, now_);
    if (machine_.isTimed(id_)) band_.places[sequencer_.place].cycles += spent;
    sequencer_.place = place;
  }

  void await(Sequencer::Awaits what, Cycle since, int microthread = 0) {
    sequencer_.awaits = what;
    sequencer_.awaitedMicrothread = microthread;
    sequencer_.waitingSince = since;
    core_.resumeAt = Core::kNever;
  }

  void compute(double cycles) {
    core_.computeTicks += toTicks(cycles);
    core_.computingUntil = ticksAt(now_) + toTicks(cycles);
    resumeAt(firstCycleFrom(core_.computingUntil));
  }

  /// Of the active tasks, the one written first runs next.
  void switchTask() {
    enterPlace(sequencer_.place);
    sequencer_.endedAt = std::max(sequencer_.endedAt, now_);
    core_.resumeAt = Core::kNever;
    if (sequencer_.activeTasks == 0) return;
    const int task = std::countr_zero(sequencer_.activeTasks);
    sequencer_.activeTasks &= sequencer_.activeTasks - 1;
    sequencer_.frames[sequencer_.depth++] = {&machine_.program.codes[sequencer_.code].tasks[task].body};
    compute(wafer_.taskSwitchCycles);
  }

  // Each returns whether the task is past the instruction; if not, it tries again when it resumes.

  bool start(const pe::Repeat& repeat) {
    sequencer_.frames[sequencer_.depth++] = {&repeat.body, 0, static_cast<uint32_t>(repeat.count - 1)};
    return true;
  }

  bool start(const pe::Activate& activate) {
    sequencer_.activeTasks |= uint64_t{1} << activate.task;
    compute(1);
    return true;
  }

  bool start(const pe::Wait& wait) {
    const int index = wait.microthread + 1;
    core_.running >> index & 1U ? await(Sequencer::Awaits::Microthread, now_, index) : compute(1);
    return true;
  }

  bool start(const pe::Barrier& /*barrier*/) {
    await(Sequencer::Awaits::Barrier, now_);
    if (++machine_.portsAtBarrier < machine_.portCount) return true;
    machine_.portsAtBarrier = 0;
    for (Actor port = 0; port < machine_.portCount; ++port) resume(machine_, band_, port, now_ + 1, now_);
    return true;
  }

  bool start(const pe::Call& call) {
    try {
      runKernel(call);
    } catch (const Error& error) {
      fail(error.status(), "{}: on {}, {}", machine_.program.places[instruction_->place], pe::nameOf(position_),
           error.what());
    }
    return true;
  }

  void runKernel(const pe::Call& call) {
    const Kernel& kernel = machine_.program.kernel(call);
    const KernelStep& step = memory_.kernels[call.kernel];
    if (!kernel.placement) {
      step.run(call.slice);
      compute(offWaferCycles(wafer_, machine_.program.local, kernel, call.slice));
      return;
    }
    const Layout& placement = *kernel.placement;
    Computation work = kernel.computation;
    work.extents = kernel.extentsOfSlice(call.slice);
    Shape tile = placement.tileExtents(work.extents);
    BlockIndex pe;
    for (const int axis : kAxes) {
      pe[axis] = position_[axis] - placement.rectangle.origin[axis];
      tile[axis] = step.tasks().bands(axis)[pe[axis]].run.size();
    }
    compute(callCycles(wafer_, work, placement, tile, step.pointCount(pe, call.slice)));
    // A call that outlasts the engine's limit ends the run, and might take the host hours.
    if (core_.resumeAt <= kLastCycle) step.run(pe, call.slice);
  }

  bool start(const pe::Vector& vector) {
    Microthread thread = load(vector);
    const bool isScalar = std::holds_alternative<pe::Register>(vector.destination);
    if (!vector.usesFabric()) {
      for (int64_t element = 0; element < vector.length; ++element)
        runElement(thread, [](Queue&) { return uint32_t{0}; }, [](Queue&, uint32_t) {});
      const double elements = static_cast<double>(vector.length) * elementCycles(wafer_, vector.opcode, vector.scalar);
      compute(isScalar ? 1 : wafer_.vectorSetupCycles + std::max(elements, externalMemoryCycles(vector)));
      return true;
    }
    const int index = vector.microthread ? *vector.microthread + 1 : Core::kOwnMicrothread;
    if (const std::optional<int> obstacle = microthreadInTheWay(thread, index)) {
      await(Sequencer::Awaits::Microthread, now_, *obstacle);
      return false;
    }
    const Cycle setupCycles = isScalar ? 1 : std::max<Cycle>(1, firstCycleFrom(toTicks(wafer_.fabricSetupCycles)));
    core_.computeTicks += ticksAt(setupCycles);
    thread.readyAt = now_ + setupCycles;
    core_.microthreads[index] = thread;
    core_.running |= 1U << index;
    resumeAt(thread.readyAt);
    if (!vector.microthread) await(Sequencer::Awaits::Microthread, thread.readyAt, index);
    return true;
  }

  /// What an instruction without a colour asks of this port's share of external memory.
  double externalMemoryCycles(const pe::Vector& vector) const {
    if (id_ >= machine_.portCount) return 0;
    const auto reads = std::ranges::count_if(
        vector.sources, [](const pe::Operand& source) { return std::holds_alternative<pe::Memory>(source); });
    return externalCycles(wafer_, (reads + 1) * vector.length * byteSize(vector.scalar) * machine_.program.size[kX]);
  }

  /// A microthread, and each queue, serves one instruction at a time.
  std::optional<int> microthreadInTheWay(const Microthread& thread, int index) const {
    const auto sharesQueue = [&](const Cursor& cursor) {
      return cursor.queue != nullptr && std::ranges::count(thread.operands, cursor.queue, &Cursor::queue) > 0;
    };
    for (uint32_t running = core_.running; running != 0; running &= running - 1) {
      const int other = std::countr_zero(running);
      if (other == index || std::ranges::any_of(core_.microthreads[other].operands, sharesQueue)) return other;
    }
    return std::nullopt;
  }

  Microthread load(const pe::Vector& vector) {
    Microthread thread = {.elementsLeft = static_cast<uint32_t>(vector.length),
                          .ticksPerElement = static_cast<uint32_t>(
                              std::max<Ticks>(1, toTicks(elementCycles(wafer_, vector.opcode, vector.scalar)))),
                          .opcode = vector.opcode,
                          .elementBytes = static_cast<unsigned char>(byteSize(vector.scalar)),
                          .sourceCount = static_cast<unsigned char>(vector.sources.size()),
                          .scalar = vector.scalar,
                          .instruction = instruction_};
    for (size_t operand = 0; operand <= vector.sources.size(); ++operand) {
      Cursor& cursor = thread.operands[operand];
      const auto repeatElementAt = [&](int64_t address) { cursor = {nullptr, address, 0, thread.elementsLeft}; };
      std::visit(
          Overloaded{[&](const pe::Color& color) { cursor.queue = queueOf(color, operand == 0); },
                     [&](const pe::Register& held) { repeatElementAt(addressOf(&sequencer_.registers[held.number])); },
                     [&](const pe::Constant& constant) { repeatElementAt(addressOf(&constant.bits)); },
                     [&](const pe::Memory& memory) {
                       const int64_t start = startOf(memory, thread.elementBytes);
                       thread.runs[operand] = {memory.runs.data(), start};
                       if (memory.runs.size() == 1 && memory.size() == 1)
                         repeatElementAt(start + memory.runs.front().begin * thread.elementBytes);
                     }},
          operand == 0 ? vector.destination : vector.sources[operand - 1]);
    }
    thread.isPlainReceive = vector.opcode == pe::Opcode::Copy && vector.scalar == pe::Scalar::F32 &&
                            thread.operands[1].queue != nullptr && thread.operands[0].queue == nullptr &&
                            thread.ticksPerElement <= ticksAt(1);
    return thread;
  }

  Queue* queueOf(const pe::Color& color, bool isOutput) {
    const int64_t lane = machine_.directory.lane(sequencer_.node, color.number).value();
    return &machine_.queue(isOutput ? machine_.laneRoutes[lane].inputs[pe::Ramp]
                                    : machine_.lanes[lane].outputs[pe::Ramp]);
  }

  /// The host address from which an operand's positions count.
  int64_t startOf(const pe::Memory& memory, int64_t elementBytes) const {
    const Buffer& buffer = machine_.program.local.buffers[memory.buffer];
    const int64_t start =
        buffer.address ? memory_.store.sram().of(position_, *buffer.address) : memory_.externalAddresses[memory.buffer];
    if (!memory.offsetRegister) return start;
    const int64_t offset = sequencer_.registers[*memory.offsetRegister];
    if (const int64_t elements = buffer.type.hostBytesPerPe() / elementBytes;
        memory.lastPosition() + offset >= elements)
      fail(Status::RunFailed, "{}: in cycle {}, r{} is {} on {}, so element {} lies outside {}, which has {} here",
           machine_.program.places[instruction_->place], now_, *memory.offsetRegister, offset, pe::nameOf(position_),
           memory.lastPosition() + offset, describe(buffer), elements);
    return start + offset * elementBytes;
  }

  Machine& machine_;
  const Wafer& wafer_;
  CoreMemory& memory_;
  Band& band_;
  Actor id_;
  Core& core_;
  Sequencer& sequencer_;
  pe::Position position_;
  Cycle now_;
  const pe::Instruction* instruction_ = nullptr;
};

}  // namespace

void resumeTask(Machine& machine, CoreMemory& memory, Band& band, Actor core, Cycle now) {
  TaskRunner(machine, memory, band, core, now).run();
}

void endMicrothread(Machine& machine, Band& band, Actor core, int microthread, Cycle now) {
  Core& state = machine.cores[core];
  Sequencer& sequencer = machine.sequencers[core];
  state.running &= ~(1U << microthread);
  const Cycle end = firstCycleFrom(state.datapathFreeAt);
  sequencer.endedAt = std::max(sequencer.endedAt, end);
  const std::optional<int> then = std::get<pe::Vector>(state.microthreads[microthread].instruction->action).then;
  if (then) sequencer.activeTasks |= uint64_t{1} << *then;

  const bool isAwaited =
      sequencer.awaits == Sequencer::Awaits::Microthread && std::cmp_equal(sequencer.awaitedMicrothread, microthread);
  if (isAwaited || (then && sequencer.depth == 0)) resume(machine, band, core, end, now);
}

}  // namespace waferloom::cycle
