#pragma once

#include <memory>

#include "simulator/engine_options.h"
#include "simulator/external_memory.h"
#include "simulator/host_threads.h"
#include "simulator/joined/group_step.h"

namespace waferloom::joined {

/// The routines that a `Runner` of this program calls.
std::vector<Routine> routinesOf(const Program& program);

/// Runs a grid program as one block. All is planned when it is made, and only the first run has to get memory.
class Runner {
 public:
  /// `routines` are `routinesOf(program)`, compiled.
  Runner(const Program& program, const std::vector<RoutineFunction>& routines, ExternalMemory& external,
         const EngineOptions& options);

  void run();

 private:
  class Arena;

  void planArena(std::span<const Interval> lives);
  void findExternals();
  void runSteps();

  ExternalMemory& external_;
  HostThreads threads_;
  Dataflow flow_;
  std::vector<GroupStep> steps_;
  /// For each tensor in the arena.
  std::vector<std::optional<int64_t>> offsets_;
  int64_t arenaBytes_ = 0;
  std::shared_ptr<Arena> arena_;
  Memory memory_;
  /// That of external memory when its addresses were taken.
  std::optional<int64_t> generation_;
};

}  // namespace waferloom::joined
