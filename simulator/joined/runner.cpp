#include "simulator/joined/runner.h"

#include <mutex>

#include "simulator/host_memory.h"
#include "simulator/host_pages.h"
#include "simulator/joined/grouping.h"
#include "simulator/joined/storage_order.h"

namespace waferloom::joined {
namespace {

Dataflow orderedDataflowOf(const Program& program) {
  Dataflow flow = dataflowOf(program);
  chooseStorageOrders(flow);
  return flow;
}

}  // namespace

/// Nothing in it outlives a run, so all the programs of a process take turns with the same pages.
class Runner::Arena {
 public:
  static std::shared_ptr<Arena> shared() {
    static std::mutex mutex;
    static std::weak_ptr<Arena> current;
    const std::scoped_lock lock(mutex);
    std::shared_ptr<Arena> arena = current.lock();
    if (!arena) current = arena = std::make_shared<Arena>();
    return arena;
  }

  /// A run on another thread that comes meanwhile gets pages of its own.
  void lend(int64_t bytes, const std::function<void(int64_t address)>& use) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    Pages own;
    Pages& pages = lock ? pages_ : own;
    if (pages.bytes < bytes) {
      pages = {};
      pages = {ownedPages(bytes), bytes};
    }
    use(addressOf(pages.start.get()));
  }

 private:
  struct Pages {
    std::shared_ptr<void> start;
    int64_t bytes = 0;
  };

  std::mutex mutex_;
  Pages pages_;
};

std::vector<Routine> routinesOf(const Program& program) { return orderedDataflowOf(program).routines; }

Runner::Runner(const Program& program, const std::vector<RoutineFunction>& routines, ExternalMemory& external,
               const EngineOptions& options)
    : external_(external),
      threads_(options.threads),
      flow_(orderedDataflowOf(program)),
      offsets_(flow_.tensors.size()),
      arena_(Arena::shared()) {
  const std::vector<Group> groups = formGroups(flow_);
  const std::vector<Interval> lives = flow_.lives();
  steps_.reserve(groups.size());
  int64_t usedScratchBytes = 0;
  for (const Group& group : groups) {
    const GroupStep& step = steps_.emplace_back(flow_, lives, group, routines);
    memory_.scratchBytes = std::max(memory_.scratchBytes, step.scratchBytes());
    usedScratchBytes =
        std::max(usedScratchBytes, step.scratchBytes() * std::min<int64_t>(group.tasks(), threads_.count()));
  }
  planArena(lives);
  memory_.addresses.resize(flow_.tensors.size());
  requireHostMemory(program, program.footprint().value_or(Rectangle()).size, arenaBytes_ + usedScratchBytes,
                    options.memoryBytes());
}

/// The pieces of a group run in any order, so whatever it touches lives through all of it.
void Runner::planArena(std::span<const Interval> lives) {
  std::vector<int64_t> stepOf;
  for (int64_t step = 0; step < std::ssize(steps_); ++step) stepOf.resize(steps_[step].group().ops.end, step);
  AddressPlan plan;
  for (int64_t step = 0; step < std::ssize(steps_); ++step) {
    steps_[step].requestRoom(plan, {step, step + 1});
    for (const TensorId id : steps_[step].sharedTensors())
      if (const Tensor& tensor = flow_.tensors[id]; tensor.isTemporary() && !offsets_[id])
        plan.request(tensor.bytes(), {stepOf[lives[id].begin], stepOf[lives[id].end - 1] + 1}, offsets_[id].emplace());
  }
  arenaBytes_ = plan.assign();
}

void Runner::findExternals() {
  for (TensorId id = 0; id < std::ssize(flow_.tensors); ++id)
    if (const Tensor& tensor = flow_.tensors[id]; !tensor.name.empty())
      memory_.addresses[id] = addressOf(external_.tensor(tensor.name, tensor.bytes()).data());
  generation_ = external_.generation();
}

void Runner::run() {
  if (generation_ != external_.generation()) findExternals();
  arena_->lend(arenaBytes_ + memory_.scratchBytes * threads_.count(), [&](int64_t address) {
    memory_.arena = address;
    memory_.scratch = address + arenaBytes_;
    for (size_t id = 0; id < offsets_.size(); ++id)
      if (offsets_[id]) memory_.addresses[id] = address + *offsets_[id];
    threads_.execute([&] { runSteps(); });
  });
}

void Runner::runSteps() {
  // A run that failed may have stopped anywhere.
  Rounds& rounds = memory_.rounds = {};
  std::vector<size_t> beginnings;
  for (size_t step = 0; step < steps_.size(); ++step) {
    const Op& op = flow_.ops[steps_[step].group().ops.begin];
    if (op.kind == Op::Kind::BeginRepeat) {
      rounds.push_back(0);
      beginnings.push_back(step);
    } else if (op.kind != Op::Kind::EndRepeat) {
      steps_[step].run(memory_);
    } else if (++rounds.back() < op.rounds) {
      step = beginnings.back();
    } else {
      rounds.pop_back();
      beginnings.pop_back();
    }
  }
}

}  // namespace waferloom::joined
