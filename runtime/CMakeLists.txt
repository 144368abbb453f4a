waferloom_room(runtime
  SOURCES compiler.cpp cycle_progress.cpp host_cost.cpp report.cpp rounding.cpp routine_compiler.cpp routine_loops.cpp simulated_wafer.cpp
  USES passes simulator
  LIBRARIES MLIRExecutionEngineShared)
