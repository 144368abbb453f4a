#pragma once

#include <map>
#include <memory>
#include <string>

#include "simulator/fast/engine.h"

namespace waferloom {

/// One system: its external memory, and the programs that are loaded to run against it.
class SimulatedWafer {
 public:
  explicit SimulatedWafer(const EngineOptions& options = {}) : options_(options) {}

  /// Compiles the programs' routines for this host. A program replaces any earlier one of its name.
  void load(Executable executable);
  void run(const std::string& program) { engine(program).run(); }

  FastEngine& engine(const std::string& program);
  ExternalMemory& memory() { return memory_; }

 private:
  struct Loaded {
    Program program;
    std::unique_ptr<FastEngine> engine;
  };

  EngineOptions options_;
  ExternalMemory memory_;
  std::map<std::string, std::unique_ptr<Loaded>> programs_;
};

}  // namespace waferloom
