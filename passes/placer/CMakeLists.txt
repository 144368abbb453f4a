waferloom_room(placer
  SOURCES annealing.cpp moves.cpp packing.cpp placer.cpp problem.cpp sizing.cpp sliding.cpp
  USES support
  LIBRARIES TBB::tbb)
