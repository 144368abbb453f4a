waferloom_room(step
  SOURCES
    arguments.cpp backend.cpp cpu_backend.cpp csx_backend.cpp learner.cpp metrics.cpp model.cpp optimization.cpp optimizer.cpp
    optimizer_rules.cpp precision.cpp scheduler.cpp scheduler_config.cpp scheduler_rules.cpp shared_compile.cpp sparsity.cpp
    traced_step.cpp
  USES config frontend ranks runtime storage)
