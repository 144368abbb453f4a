#pragma once

#include "simulator/cycle/microthreads.h"
#include "simulator/tiles/kernel_step.h"

namespace waferloom::cycle {

/// The memory that cores work on, and the kernels that they call.
struct CoreMemory {
  TileStore store;
  std::vector<KernelStep> kernels;
  /// For each buffer off the wafer, its host address.
  std::vector<int64_t> externalAddresses;
};

/// Runs the task of a core whose `resumeAt` has come, up to its next instruction that takes time.
[[gnu::noinline]] void resumeTask(Machine& machine, CoreMemory& memory, Band& band, Actor core, Cycle now);
[[gnu::noinline]] void endMicrothread(Machine& machine, Band& band, Actor core, int microthread, Cycle now);

inline void prefetchMicrothread(const Core& core) {
  if (core.running != 0) prefetch(core.firstRunning(), offsetof(Microthread, runs));
}

inline void stepCore(Machine& machine, CoreMemory& memory, Band& band, Actor id, Cycle now) {
  const Core& core = machine.cores[id];
  const bool isAlone = machine.hasLoneMicrothread(id);
  for (uint32_t running = core.running; running != 0; running &= running - 1) {
    const int index = std::countr_zero(running);
    if (stepMicrothread(machine, band, id, core.microthreads[index], now, isAlone))
      endMicrothread(machine, band, id, index, now);
  }
  if (core.resumeAt <= now) resumeTask(machine, memory, band, id, now);
}

}  // namespace waferloom::cycle
