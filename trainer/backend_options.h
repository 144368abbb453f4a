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
  CompileOptions compile;
  EngineOptions engine;
  std::filesystem::path modelDir = "model_dir";
  bool dumpIr = false;
};

}  // namespace waferloom
