waferloom_room(frontend
  SOURCES
    autocast.cpp call.cpp cell.cpp device.cpp graph.cpp lower_elementwise.cpp lower_indexing.cpp lower_layers.cpp module_paths.cpp
    recorder.cpp slices.cpp uniform.cpp
  USES ir
  LIBRARIES torch
  HEADERS_FROM ATen c10 torch)
