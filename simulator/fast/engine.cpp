#include "simulator/fast/engine.h"

#include <atomic>
#include <deque>
#include <map>
#include <set>
#include <unordered_map>

#include "ir/program/liveness.h"
#include "ir/program/phases.h"
#include "ir/program/verify.h"
#include "simulator/fast/movement.h"
#include "simulator/host_threads.h"
#include "simulator/joined/runner.h"
#include "simulator/tiles/kernel_step.h"
#include "support/error.h"
#include "support/parallel_for.h"

namespace waferloom {
namespace {

void requireWellFormed(const Program& program) {
  if (const std::optional<Fault> fault = verifyInstructions(program))
    fail(Status::InvalidInput, "op {} of '{}' {}", fault->origin.index, program.name, fault->message);
}

bool isOneBlock(const Program& program, const EngineOptions& options) {
  if (!options.block) return true;
  // Even on a single PE, 1x1 means that buffers lie at their planned addresses.
  if (options.block == GridSize{1, 1}) return false;
  const GridSize size = program.footprint().value_or(Rectangle()).size;
  return std::ranges::all_of(kAxes, [&](int axis) { return (*options.block)[axis] >= size[axis]; });
}

/// By name. Unnamed ones all count as one.
std::set<std::string> writtenExternals(const Program& program) {
  std::set<std::string> names;
  walk(program.body, [&](const Instruction& instruction) {
    for (const BufferId id : accessesOf(instruction).writes)
      if (program.buffers[id].storage == Storage::External) names.insert(program.buffers[program.wholeOf(id)].name);
  });
  return names;
}

}  // namespace

class FastEngine::Interpreter {
 public:
  Interpreter(const Program& program, const std::vector<RoutineFunction>& routines, ExternalMemory& external,
              const EngineOptions& options)
      : program_(program),
        changing_(writtenExternals(program)),
        footprint_(program.footprint().value_or(Rectangle())),
        store_(program, options.block.value(), external, options.memoryBytes()),
        threads_(options.threads),
        arriving_(program.buffers.size()),
        multiplyAdds_(store_.isPerPe() ? footprint_.peCount() : 0) {
    walk(program.body, [&](const Instruction& instruction) {
      if (const auto* kernel = std::get_if<Kernel>(&instruction.action))
        kernelSteps_.try_emplace(kernel, program, instruction, routines, store_);
      if (const auto* movement = std::get_if<Movement>(&instruction.action)) prepare(*movement);
    });
    scheduleReleases();
  }

  void run() {
    // A run that failed may have stopped anywhere.
    store_.rounds().clear();
    threads_.execute([&] { runAndRelease(program_.body); });
  }

  EngineCounters counters() const { return {multiplyAdds_, streamedSlices_, overlappedKernels_}; }

 private:
  struct Transfer {
    const Movement* movement;
    int64_t iteration;
  };

  void prepare(const Movement& movement) {
    const BufferType& type = program_.buffers[movement.destination].type;
    const Tiling& tasks = type.layout
                              ? store_.tilingOf(program_.wholeOf(movement.destination))
                              : store_.tilingFor(type.shape, hostSplit(type.shape, allDims(type.shape.size())), {1, 1});
    // A joined tile gets new memory whenever it is written, but external memory changes in place.
    const Buffer& source = program_.buffers[movement.source];
    const bool isSteady = source.type.layout
                              ? !source.part
                              : !changing_.contains(program_.buffers[program_.wholeOf(movement.source)].name);
    const bool mayShare = !store_.isPerPe() && program_.buffers[movement.destination].hasTiles() && isSteady;
    movementSteps_.try_emplace(&movement, program_, movement, tasks, mayShare);
  }

  /// Each buffer is released after the outermost instruction with which its life ends.
  void scheduleReleases() {
    const std::vector<Interval> lives = liveRanges(program_);
    std::multimap<int64_t, BufferId> byEnd;
    for (BufferId id = 0; id < std::ssize(lives); ++id)
      if (!lives[id].empty()) byEnd.emplace(lives[id].end, id);
    int64_t position = 0;
    walk(program_.body, [&](const Instruction& instruction) {
      const int64_t begin = position++;
      int64_t end = begin + 1;
      const auto measure = [&](const Sequence& inner) { walk(inner, [&](const Instruction&) { ++end; }); };
      if (const Sequence* body = bodyOf(instruction)) measure(*body);
      if (const auto* parallel = std::get_if<Parallel>(&instruction.action))
        std::ranges::for_each(parallel->regions, measure);
      // What lives within one round of a repeat is left to that round.
      const bool isRepeat = std::holds_alternative<Repeat>(instruction.action);
      for (auto ending = byEnd.upper_bound(begin); ending != byEnd.end() && ending->first <= end;) {
        const bool isReleased = !isRepeat || lives[ending->second].begin <= begin;
        if (isReleased) releases_[&instruction].push_back(ending->second);
        ending = isReleased ? byEnd.erase(ending) : std::next(ending);
      }
    });
  }

  void runAndRelease(std::span<const Instruction> sequence) {
    for (const Instruction& instruction : sequence) {
      run(instruction, 0);
      if (const auto ending = releases_.find(&instruction); ending != releases_.end())
        for (const BufferId buffer : ending->second) store_.release(buffer);
    }
  }

  void run(const Instruction& instruction, int64_t iteration) {
    std::visit([&](const auto& action) { this->run(action, iteration); }, instruction.action);
  }

  void run(const Kernel& kernel, int64_t iteration) {
    if (transfersInFlight_ > 0) ++overlappedKernels_;
    const KernelStep& step = kernelSteps_.at(&kernel);
    step.run(iteration);
    if (!store_.isPerPe() || !kernel.placement || kernel.computation.kind != KernelKind::Product) return;
    forEachBlock(step.tasks(), [&](const BlockIndex& pe) {
      multiplyAdds_[footprint_.indexOf(kernel.placement->rectangle, pe)] += step.pointCount(pe, iteration);
    });
  }

  void run(const Movement& movement, int64_t iteration) {
    const Shape& shape = program_.buffers[movement.source].type.shape;
    const bool isPastTheEnd = movement.slice && (store_.isPerPe() ? movement.slice->range(shape, iteration).empty()
                                                                  : movement.slice->ahead > 0);
    if (isPastTheEnd) return;
    if (store_.isPerPe() && movement.kind == MovementKind::Stream && movement.slice) ++streamedSlices_;
    if (!movement.async || !store_.isPerPe()) {
      apply(&MovementStep::deliver, {&movement, iteration});
      return;
    }
    apply(&MovementStep::poisonDestination, {&movement, iteration});
    arriving_[movement.destination].push_back({&movement, iteration});
    ++transfersInFlight_;
  }

  void run(const Wait& wait, int64_t /*iteration*/) {
    std::deque<Transfer>& arriving = arriving_[wait.buffer];
    const int64_t left = std::max<int64_t>(0, wait.leaving.value_or(std::ssize(arriving) - 1));
    for (; std::ssize(arriving) > left; arriving.pop_front()) {
      apply(&MovementStep::deliver, arriving.front());
      --transfersInFlight_;
    }
  }

  void apply(decltype(&MovementStep::deliver) action, const Transfer& transfer) {
    const Movement& movement = *transfer.movement;
    const BufferType& type = program_.buffers[movement.destination].type;
    const Box moved = store_.clip(type.shape, movement.slice, transfer.iteration);
    const int64_t slice = transfer.iteration + (movement.slice ? movement.slice->ahead : 0);
    if (!type.layout) store_.write(movement.destination, {0, 0}, 0);
    const MovementStep& step = movementSteps_.at(&movement);
    forEachBlock(step.tasks(), [&](const BlockIndex& task) { (step.*action)(store_, task, moved, slice); });
  }

  void run(const Loop& loop, int64_t /*iteration*/) {
    for (int64_t iteration = 0; iteration < (store_.isPerPe() ? loop.count : 1); ++iteration)
      for (const Instruction& instruction : loop.body) run(instruction, iteration);
  }

  void run(const Repeat& repeat, int64_t /*iteration*/) {
    Rounds& rounds = store_.rounds();
    const std::vector<PhaseBody> phases = phasesOf(repeat);
    rounds.push_back(0);
    forEachRun(phases, repeat.count, [&](size_t phase, int64_t round) {
      rounds.back() = round;
      runAndRelease(phases[phase].instructions);
    });
    rounds.pop_back();
  }

  void run(const Phase& /*marker*/, int64_t /*iteration*/) {}

  void run(const Parallel& parallel, int64_t /*iteration*/) {
    parallelFor(std::ssize(parallel.regions), [&](int64_t region) {
      for (const Instruction& instruction : parallel.regions[region]) run(instruction, 0);
    });
  }

  const Program& program_;
  std::set<std::string> changing_;
  Rectangle footprint_;
  TileStore store_;
  HostThreads threads_;

  std::unordered_map<const Kernel*, KernelStep> kernelSteps_;
  std::unordered_map<const Movement*, MovementStep> movementSteps_;
  std::unordered_map<const Instruction*, std::vector<BufferId>> releases_;

  std::vector<std::deque<Transfer>> arriving_;
  std::atomic<int64_t> transfersInFlight_ = 0;

  std::vector<int64_t> multiplyAdds_;
  std::atomic<int64_t> streamedSlices_ = 0;
  std::atomic<int64_t> overlappedKernels_ = 0;
};

std::vector<Routine> FastEngine::routinesFor(const Program& program, const EngineOptions& options) {
  requireWellFormed(program);
  return isOneBlock(program, options) ? joined::routinesOf(program) : program.routines;
}

FastEngine::FastEngine(const Program& program, std::vector<RoutineFunction> routines, ExternalMemory& external,
                       const EngineOptions& options)
    : program_(program), routines_(std::move(routines)), external_(external), options_(options) {
  requireWellFormed(program);
  if (isOneBlock(program, options)) {
    joined_ = std::make_unique<joined::Runner>(program, routines_, external, options);
  } else {
    interpretAfresh();
  }
}

FastEngine::~FastEngine() = default;

void FastEngine::interpretAfresh() {
  interpreter_ = std::make_unique<Interpreter>(program_, routines_, external_, options_);
  generation_ = external_.generation();
}

void FastEngine::run() {
  if (interpreter_ && generation_ != external_.generation()) interpretAfresh();
  joined_ ? joined_->run() : interpreter_->run();
}

EngineCounters FastEngine::counters() const { return interpreter_ ? interpreter_->counters() : EngineCounters(); }

}  // namespace waferloom
