#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "ir/program/executable.h"
#include "simulator/engine_options.h"
#include "simulator/external_memory.h"
#include "simulator/routine_call.h"

namespace waferloom {

namespace joined {
class Runner;
}

/// What the engine has done so far. These are counted only with blocks of one PE, where nothing is joined.
struct EngineCounters {
  /// For each PE of the program's footprint, row by row.
  std::vector<int64_t> multiplyAdds;
  int64_t streamedSlices = 0;
  /// Kernels that ran while an asynchronous movement was in flight.
  int64_t overlappedKernels = 0;
};

/// Runs one grid program with real values, on a grid that is coarsened into blocks of neighbouring PEs.
///
/// With blocks of one PE, every slice, collective and SRAM address is as planned, and an asynchronous movement lands at
/// its wait. With larger blocks, a loop's slices are joined into one, and collectives work only between blocks. A
/// single block, which is the default, has no neighbour to wait for, so its work is planned ahead (simulator/joined/).
class FastEngine {
 public:
  /// The program's routines, as they run under these options.
  static std::vector<Routine> routinesFor(const Program& program, const EngineOptions& options);

  /// `routines` are those, compiled. The program and the memory must outlive the engine.
  /// Only the checks that keep the host safe are made here; the rest of `verify` is for the caller to run.
  FastEngine(const Program& program, std::vector<RoutineFunction> routines, ExternalMemory& external,
             const EngineOptions& options = {});
  ~FastEngine();
  FastEngine(const FastEngine&) = delete;
  FastEngine& operator=(const FastEngine&) = delete;

  void run();

  EngineCounters counters() const;

 private:
  class Interpreter;
  void interpretAfresh();

  const Program& program_;
  std::vector<RoutineFunction> routines_;
  ExternalMemory& external_;
  EngineOptions options_;
  /// One of the two is set.
  std::unique_ptr<joined::Runner> joined_;
  std::unique_ptr<Interpreter> interpreter_;
  /// That of external memory when the interpreter was made.
  int64_t generation_ = 0;
};

}  // namespace waferloom
