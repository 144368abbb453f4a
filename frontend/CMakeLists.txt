waferloom_room(lowerings
  SOURCES
    lowerings/arithmetic.cpp lowerings/convolution.cpp lowerings/fills.cpp lowerings/indexing.cpp lowerings/layers.cpp
    lowerings/losses.cpp lowerings/norms.cpp lowerings/ordering.cpp lowerings/reductions.cpp lowerings/resampling.cpp
    lowerings/scatter.cpp
    lowerings/call.cpp lowerings/indices.cpp lowerings/slices.cpp lowerings/types.cpp lowerings/windows.cpp
  USES ir
  LIBRARIES torch
  HEADERS_FROM ATen c10 torch)

waferloom_room(frontend
  SOURCES
    autocast.cpp cell.cpp device.cpp dispatch.cpp entry_points.cpp graph.cpp module_paths.cpp outline.cpp pending.cpp
    recorder.cpp uniform.cpp views.cpp work.cpp
  USES lowerings runtime)
