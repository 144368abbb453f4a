#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>

#include "runtime/cycle_progress.h"
#include "runtime/program_share.h"
#include "simulator/cycle/engine.h"
#include "simulator/fast/engine.h"

namespace waferloom {

/// External memory, and the programs that are loaded to run against it. The wafers that share a batch take turns.
class SimulatedWafer {
 public:
  explicit SimulatedWafer(const EngineOptions& options = {}, Wafer wafer = loadWafer());

  /// For the programs that are loaded from now on: runs only this process's share of so many wafers, and merges the
  /// results with its peers. A program that reads a batch first takes its inputs from the first process, since a script
  /// may have drawn or changed them in each process by itself.
  void shareWith(Peers& peers, int64_t wafers);

  /// Compiles the programs' routines for this host. A program replaces any earlier one of its name. What the cycle
  /// engine counts in the first run of each goes into `report`.
  void load(Executable executable, const std::optional<std::filesystem::path>& report = {});
  /// Where code for the host is kept for later runs.
  void keepHostCodeIn(std::filesystem::path folder) { hostCodeFolder_ = std::move(folder); }
  /// Only compiles, so that a later `load` need not.
  std::vector<RoutineFunction> compileForHost(const Program& program) const;
  /// On the cycle engine: logs how long this many runs of each program should take, and from then on their progress.
  void announce(const std::map<std::string, int64_t>& runs);
  void run(const std::string& program);

  /// For the fast engine only.
  FastEngine& engine(const std::string& program) { return *find(program).own.fast; }
  /// Of the program's last run on the cycle engine, if there was one.
  std::optional<int64_t> countedCycles(const std::string& program) const { return find(program).own.countedCycles; }
  ExternalMemory& memory() { return memory_; }

 private:
  struct Loaded {
    Program program;
    std::vector<RoutineFunction> routines;
    std::unique_ptr<FastEngine> fast;
    /// Lowering takes a while, so it waits until the first run.
    std::optional<pe::Program> lowered;
    std::unique_ptr<CycleEngine> cycle;
    std::optional<int64_t> countedCycles;
    std::optional<std::filesystem::path> report;
    /// That of external memory when the cycle engine was made.
    int64_t generation = 0;
  };

  struct Entry {
    /// The whole program, unless that is shared with peers.
    Loaded own;
    ProgramInputs inputs;
    std::vector<Total> totals;
    std::optional<Loaded> closing;
  };

  Entry& find(const std::string& program) const;
  void prepare(Loaded& loaded);
  void run(Loaded& loaded);
  std::vector<Bytes> bytesOf(const std::map<std::string, int64_t>& tensors);
  void runShared(Entry& entry);
  void runCycleByCycle(Loaded& loaded);

  EngineOptions options_;
  Wafer wafer_;
  ExternalMemory memory_;
  std::optional<std::filesystem::path> hostCodeFolder_;
  std::map<std::string, std::unique_ptr<Entry>> programs_;
  Peers* peers_ = nullptr;
  int64_t wafers_ = 1;
  CycleProgress progress_;
};

}  // namespace waferloom
