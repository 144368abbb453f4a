waferloom_room(contest SOURCES kernels.cpp kgraph.cpp paint.cpp plan_svg.cpp score.cpp statements.cpp USES placer)
