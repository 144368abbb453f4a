#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "ir/program/executable.h"
#include "simulator/engine_options.h"
#include "simulator/external_memory.h"
#include "simulator/routine_call.h"

namespace waferloom {

/// What the engine has done so far. These are counted only with blocks of one PE, where nothing is joined.
struct EngineCounters {
  /// For each PE of the program's footprint, row by row.
  std::vector<int64_t> multiplyAdds;
  int64_t streamedSlices = 0;
  /// Kernels that ran while an asynchronous movement was in flight.
  int64_t overlappedKernels = 0;
};

/// Runs one grid program with real values, a block of neighbouring PEs to each host task.
///
/// With blocks of one PE, every slice, collective and SRAM address is as planned, and an asynchronous movement lands at
/// its wait. With larger blocks, a loop's slices are joined into one, and collectives work only between blocks.
class FastEngine {
 public:
  /// `routines` are the program's, compiled. The program and the memory must outlive the engine.
  /// Only the checks that keep the host safe are made here; the rest of `verify` is for the caller to run.
  FastEngine(const Program& program, const std::vector<RoutineFunction>& routines, ExternalMemory& external,
             const EngineOptions& options = {});
  ~FastEngine();
  FastEngine(const FastEngine&) = delete;
  FastEngine& operator=(const FastEngine&) = delete;

  void run();

  GridSize blockSize() const;
  EngineCounters counters() const;

 private:
  class Interpreter;
  std::unique_ptr<Interpreter> interpreter_;
};

}  // namespace waferloom
