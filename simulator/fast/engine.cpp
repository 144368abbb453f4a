#include "simulator/fast/engine.h"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>
#include <unistd.h>

#include <atomic>
#include <deque>
#include <set>
#include <unordered_map>

#include "ir/program/liveness.h"
#include "ir/program/verify.h"
#include "simulator/fast/block_size.h"
#include "simulator/fast/kernels.h"
#include "simulator/fast/movement.h"
#include "simulator/fast/transfer.h"
#include "support/error.h"

namespace waferloom {
namespace {

void requireWellFormed(const Program& program) {
  if (const std::optional<Fault> fault = verifyInstructions(program))
    fail(Status::InvalidInput, "op {} of '{}' {}", fault->origin.index, program.name, fault->message);
}

/// By name. Unnamed ones all count as one.
std::set<std::string> writtenExternals(const Program& program) {
  std::set<std::string> names;
  walk(program.body, [&](const Instruction& instruction) {
    for (const BufferId id : accessesOf(instruction).writes)
      if (program.buffers[id].storage == Storage::External) names.insert(program.buffers[id].name);
  });
  return names;
}

int64_t physicalMemoryBytes() { return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE); }

/// Work off the wafer has no PEs, so it is divided among host tasks as if it had a column of them.
Layout hostSplit(const Shape& extents, const Dims& dims) {
  constexpr int64_t kElementsPerTask = 1 << 14;
  constexpr int64_t kMostTasks = 64;
  const int64_t tasks = dims.empty() ? 1 : std::clamp<int64_t>(elementCount(extents) / kElementsPerTask, 1, kMostTasks);
  return {.rectangle = {.size = {1, tasks}}, .axes = {{{}, {dims}}}};
}

template <typename Task>
void forEachBlock(const Tiling& tiling, const Task& task) {
  if (tiling.blockCount() == 1) return task(BlockIndex{0, 0});
  tbb::parallel_for(int64_t{0}, tiling.blockCount(), [&](int64_t number) { task(tiling.block(number)); });
}

}  // namespace

class FastEngine::Interpreter {
 public:
  Interpreter(const Program& program, std::vector<RoutineFunction> routines, ExternalMemory& external,
              const EngineOptions& options)
      : program_(program),
        routines_(std::move(routines)),
        changing_(writtenExternals(program)),
        blockSize_(options.block.value_or(defaultBlockSize(program))),
        footprint_(program.footprint().value_or(Rectangle())),
        store_(program, blockSize_, external, options.hostMemoryBytes.value_or(physicalMemoryBytes())),
        threads_(options.threads),
        arena_(threads_.value_or(tbb::task_arena::automatic)),
        arriving_(program.buffers.size()),
        multiplyAdds_(store_.isPerPe() ? footprint_.peCount() : 0) {
    walk(program.body, [&](const Instruction& instruction) {
      if (const auto* kernel = std::get_if<Kernel>(&instruction.action)) prepare(*kernel);
      if (const auto* movement = std::get_if<Movement>(&instruction.action)) prepare(*movement);
    });
    scheduleReleases();
  }

  void run() {
    // An arena alone never gets more threads than the host has cores.
    std::optional<tbb::global_control> allowance;
    if (threads_ > tbb::info::default_concurrency())
      allowance.emplace(tbb::global_control::max_allowed_parallelism, threads_.value());
    arena_.execute([&] {
      for (size_t i = 0; i < program_.body.size(); ++i) {
        run(program_.body[i], 0);
        for (const BufferId buffer : releases_[i]) store_.release(buffer);
      }
    });
  }

  GridSize blockSize() const { return blockSize_; }
  EngineCounters counters() const { return {multiplyAdds_, streamedSlices_, overlappedKernels_}; }

 private:
  struct KernelStep {
    const Tiling* tasks;
    /// For each output that starts from its identity, what each task holds of it; null for the others.
    std::vector<const Tiling*> combinedOutputs;
  };
  struct Transfer {
    const Movement* movement;
    int64_t iteration;
  };

  void prepare(const Kernel& kernel) {
    const Computation& work = kernel.computation;
    Dims independent = allDims(work.extents.size());
    for (const Dims& output : work.einsum.outputs) independent = without(independent, without(independent, output));
    const Layout placement = kernel.placement.value_or(hostSplit(work.extents, independent));
    const GridSize block = kernel.placement ? blockSize_ : GridSize{1, 1};

    KernelStep& step = kernelSteps_[&kernel];
    step.tasks = &store_.tilingFor(work.extents, placement, block);
    for (size_t i = 0; i < kernel.outputs.size(); ++i) {
      const Dims& subscripts = work.einsum.outputs[i];
      const bool combines = !work.isPointwise(i);
      step.combinedOutputs.push_back(
          combines ? &store_.tilingFor(extentsOf(work.extents, subscripts),
                                       resultLayout(placement, work.extents, subscripts, work.combine), block)
                   : nullptr);
    }
  }

  void prepare(const Movement& movement) {
    const BufferType& type = program_.buffers[movement.destination].type;
    const Tiling& tasks = type.layout
                              ? store_.tilingOf(movement.destination)
                              : store_.tilingFor(type.shape, hostSplit(type.shape, allDims(type.shape.size())), {1, 1});
    // A joined tile gets new memory whenever it is written, but external memory changes in place.
    const Buffer& source = program_.buffers[movement.source];
    const bool mayShare = !store_.isPerPe() && type.layout && (source.type.layout || !changing_.contains(source.name));
    movementSteps_.try_emplace(&movement, program_, movement, tasks, mayShare);
  }

  /// Each buffer is released after the last top-level instruction in which it is live.
  void scheduleReleases() {
    std::vector<size_t> topLevelIndex;
    const Instruction* first = program_.body.data();
    size_t next = 0;
    walk(program_.body, [&](const Instruction& instruction) {
      if (&instruction == first + next) ++next;
      topLevelIndex.push_back(next - 1);
    });
    releases_.resize(program_.body.size());
    const std::vector<Interval> lives = liveRanges(program_);
    for (BufferId id = 0; id < std::ssize(lives); ++id)
      if (!lives[id].empty()) releases_[topLevelIndex[lives[id].end - 1]].push_back(id);
  }

  /// The part of a tensor or iteration space that an instruction covers. In a joined loop that is all of it.
  Box clip(const Shape& extents, const std::optional<Slice>& slice, int64_t iteration) const {
    return Box::sliced(extents, store_.isPerPe() ? slice : std::nullopt, iteration);
  }

  void run(const Instruction& instruction, int64_t iteration) {
    std::visit([&](const auto& action) { this->run(action, instruction.origin, iteration); }, instruction.action);
  }

  void run(const Kernel& kernel, const Origin& origin, int64_t iteration) {
    if (transfersInFlight_ > 0) ++overlappedKernels_;
    if (!kernel.placement)
      for (const BufferId output : kernel.outputs) store_.write(output, {0, 0}, 0);
    const KernelStep& step = kernelSteps_.at(&kernel);
    forEachBlock(*step.tasks, [&](const BlockIndex& block) { runBlock(kernel, step, block, origin, iteration); });
  }

  void runBlock(const Kernel& kernel, const KernelStep& step, const BlockIndex& block, const Origin& origin,
                int64_t iteration) {
    const Computation& work = kernel.computation;
    const bool hasWork = step.tasks->elementCount(block) > 0;
    std::array<View, kMaxOperands> storage;
    const std::span views(storage.data(), kernel.inputs.size() + kernel.outputs.size());
    for (size_t i = 0; hasWork && i < kernel.inputs.size(); ++i)
      views[i] = store_.read(kernel.inputs[i], block, iteration).under(work.einsum.inputs[i]);
    for (size_t i = 0; i < kernel.outputs.size(); ++i) {
      // A block without work still holds its part of a partial result: the identity.
      const Tiling* combined = step.combinedOutputs[i];
      if (!hasWork && (combined == nullptr || combined->elementCount(block) == 0)) continue;
      const View output = store_.write(kernel.outputs[i], block, iteration);
      views[kernel.inputs.size() + i] = output.under(work.einsum.outputs[i]);
      const std::optional<Slice> slice = kernel.sliceOf(work.einsum.outputs[i]);
      if (combined == nullptr || (!slice && iteration > 0)) continue;
      combined->forEachBox(block, clip(program_.buffers[kernel.outputs[i]].type.shape, slice, iteration),
                           [&](const Box& box) { fillWithIdentity(box, output, work.combine); });
    }
    step.tasks->forEachBox(block, clip(work.extents, kernel.slice, iteration), [&](const Box& box) {
      switch (work.kind) {
        case KernelKind::Map:
          runMap(work, box, views, routines_.at(kernel.routine));
          break;
        case KernelKind::Lookup:
          runLookup(work, box, views, origin);
          break;
        case KernelKind::Product:
          if (kernel.placement && store_.isPerPe()) multiplyAddsOf(kernel.placement->rectangle, block) += box.volume();
          runProduct(box, views);
          break;
      }
    });
  }

  int64_t& multiplyAddsOf(const Rectangle& rectangle, const BlockIndex& pe) {
    return multiplyAdds_[footprint_.indexOf(rectangle, pe)];
  }

  void run(const Movement& movement, const Origin& /*origin*/, int64_t iteration) {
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

  void run(const Wait& wait, const Origin& /*origin*/, int64_t /*iteration*/) {
    std::deque<Transfer>& arriving = arriving_[wait.buffer];
    if (arriving.empty()) return;
    apply(&MovementStep::deliver, arriving.front());
    arriving.pop_front();
    --transfersInFlight_;
  }

  void apply(decltype(&MovementStep::deliver) action, const Transfer& transfer) {
    const Movement& movement = *transfer.movement;
    const BufferType& type = program_.buffers[movement.destination].type;
    const Box moved = clip(type.shape, movement.slice, transfer.iteration);
    const int64_t slice = transfer.iteration + (movement.slice ? movement.slice->ahead : 0);
    if (!type.layout) store_.write(movement.destination, {0, 0}, 0);
    const MovementStep& step = movementSteps_.at(&movement);
    forEachBlock(step.tasks(), [&](const BlockIndex& task) { (step.*action)(store_, task, moved, slice); });
  }

  void run(const Loop& loop, const Origin& /*origin*/, int64_t /*iteration*/) {
    for (int64_t iteration = 0; iteration < (store_.isPerPe() ? loop.count : 1); ++iteration)
      for (const Instruction& instruction : loop.body) run(instruction, iteration);
  }

  void run(const Parallel& parallel, const Origin& /*origin*/, int64_t /*iteration*/) {
    tbb::parallel_for(size_t{0}, parallel.regions.size(), [&](size_t region) {
      for (const Instruction& instruction : parallel.regions[region]) run(instruction, 0);
    });
  }

  const Program& program_;
  std::vector<RoutineFunction> routines_;
  std::set<std::string> changing_;
  GridSize blockSize_;
  Rectangle footprint_;
  TileStore store_;
  std::optional<int> threads_;
  tbb::task_arena arena_;

  std::unordered_map<const Kernel*, KernelStep> kernelSteps_;
  std::unordered_map<const Movement*, MovementStep> movementSteps_;
  std::vector<std::vector<BufferId>> releases_;

  std::vector<std::deque<Transfer>> arriving_;
  std::atomic<int64_t> transfersInFlight_ = 0;

  std::vector<int64_t> multiplyAdds_;
  std::atomic<int64_t> streamedSlices_ = 0;
  std::atomic<int64_t> overlappedKernels_ = 0;
};

FastEngine::FastEngine(const Program& program, std::vector<RoutineFunction> routines, ExternalMemory& external,
                       const EngineOptions& options) {
  requireWellFormed(program);
  interpreter_ = std::make_unique<Interpreter>(program, std::move(routines), external, options);
}

FastEngine::~FastEngine() = default;

void FastEngine::run() { interpreter_->run(); }
GridSize FastEngine::blockSize() const { return interpreter_->blockSize(); }
EngineCounters FastEngine::counters() const { return interpreter_->counters(); }

}  // namespace waferloom
