#pragma once

#include <array>
#include <functional>
#include <memory>
#include <vector>

#include "ir/program/pe_program.h"
#include "ir/program/wafer.h"
#include "simulator/engine_options.h"
#include "simulator/external_memory.h"
#include "simulator/routine_call.h"

namespace waferloom {

class TileStore;

/// What one run did. All times are simulated.
struct CycleCounters {
  struct Link {
    int64_t wavelets = 0;
    /// Summed over its wavelets: the cycles between reaching the link and leaving on it.
    int64_t waitingCycles = 0;
    bool operator==(const Link&) const = default;
  };
  /// A PE or a port.
  struct Node {
    /// In instructions and kernel calls, set-up included.
    int64_t computeCycles = 0;
    /// Its task was held up by the fabric. Microthreads may compute meanwhile.
    int64_t waitingCycles = 0;
    /// From its core up to its router.
    Link sent;
    /// Out of its router, by `pe::Direction`. The ramp's is what its core received.
    std::array<Link, pe::kDirections.size()> links;
    bool operator==(const Node&) const = default;
  };

  /// The time that tasks spent at one of `pe::Program::places`, summed over the PEs. Ports count only in a program
  /// without PEs.
  struct Place {
    int64_t cycles = 0;
    /// The part of those in which the fabric held them up.
    int64_t waitingCycles = 0;
    bool operator==(const Place&) const = default;
  };

  /// Until the last core ended.
  int64_t cycles = 0;
  /// Crossings of links between routers.
  int64_t waveletHops = 0;
  /// Row by row, the ports first.
  std::vector<Node> nodes;
  std::vector<Place> places;

  bool operator==(const CycleCounters&) const = default;
};

/// Runs one pe program wavelet by wavelet. Values and counters are the same on any number of threads.
class CycleEngine {
 public:
  /// Refuses a wafer whose timing does not fall on whole cycles, or is out of all proportion.
  static void requireSteppable(const Wafer& wafer);

  /// Verifies the program. `routines` are its own, compiled. The program and the memory must outlive the engine.
  CycleEngine(const pe::Program& program, const Wafer& wafer, const std::vector<RoutineFunction>& routines,
              ExternalMemory& external, const EngineOptions& options = {});
  ~CycleEngine();
  CycleEngine(const CycleEngine&) = delete;
  CycleEngine& operator=(const CycleEngine&) = delete;

  /// From cycle 0, on the memory as it is. Throws on a deadlock. `onProgress` is told the cycle now and then.
  CycleCounters run(const std::function<void(int64_t cycle)>& onProgress = {});

  /// For putting inputs into SRAM, and taking results out, in no simulated time.
  TileStore& memory();

 private:
  class Simulation;
  std::unique_ptr<Simulation> simulation_;
};

}  // namespace waferloom
