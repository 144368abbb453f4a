waferloom_room(step
  SOURCES
    arguments.cpp backend.cpp cpu_backend.cpp csx_backend.cpp learner.cpp metrics.cpp optimization.cpp optimizer.cpp
    optimizer_rules.cpp precision.cpp scheduler.cpp scheduler_rules.cpp
  USES frontend runtime storage)
