#pragma once

#include <filesystem>

#include "runtime/compiler.h"

namespace waferloom {

enum class DeviceKind : unsigned char { Csx, Cpu };

/// How far a run on CSX goes.
enum class Goal : unsigned char { Validate, Compile, Run };

struct BackendOptions {
  DeviceKind device = DeviceKind::Csx;
  Goal goal = Goal::Run;
  CompileOptions compile = CompileOptions{.wafer = loadWafer()};
  /// In place of `compile.microBatch`, for all steps but training.
  MicroBatching validationMicroBatch;
  EngineOptions engine;
  std::filesystem::path modelDir = "model_dir";
  /// Where executables are saved and found. By default `compile` in the model directory.
  std::optional<std::filesystem::path> compileDir;
  bool dumpIr = false;
  bool verifiesPe = false;
  /// Traces each step this often, and refuses one whose graph changes after the second time.
  int64_t tracedSteps = 1;

  std::filesystem::path compileFolder() const { return compileDir.value_or(modelDir / "compile"); }
  /// The CPU has no use for a second process.
  int64_t mostRanks() const { return device == DeviceKind::Csx ? compile.wafers : 1; }
  /// Unless `threads` is set, ranks that run on the same cores divide those.
  EngineOptions engineOfRank() const;
  /// For a graph that has no batch.
  CompileJob jobFor(const std::string& name) const;
  CompileJob jobFor(const std::string& name, int64_t batchSize, bool trains) const;
};

}  // namespace waferloom
