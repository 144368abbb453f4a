#pragma once

#include <filesystem>

#include "passes/options.h"
#include "simulator/engine_options.h"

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
};

}  // namespace waferloom
