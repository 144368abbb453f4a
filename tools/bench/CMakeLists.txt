waferloom_room(bench
  SOURCES
    accuracy.cpp catalog.cpp collectives.cpp layers.cpp measure.cpp plot.cpp products.cpp speed.cpp tables.cpp
    user_program.cpp workload.cpp
  USES runtime)
