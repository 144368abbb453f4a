waferloom_room(ranks
  SOURCES addresses.cpp buckets.cpp group.cpp launch.cpp ranks.cpp rendezvous.cpp watchdog.cpp
  USES support
  LIBRARIES torch Crc32c::crc32c
  HEADERS_FROM ATen c10 torch)

# libtorch ships Gloo's code without the headers that c10d's include. These stand in for them.
set(stand_ins ${CMAKE_CURRENT_BINARY_DIR}/stand_ins)
foreach(header algorithm common/error context rendezvous/store transport/device)
  file(CONFIGURE OUTPUT ${stand_ins}/gloo/${header}.h CONTENT "#include \"trainer/ranks/gloo_names.h\"\n")
endforeach()
target_include_directories(waferloom_ranks SYSTEM PRIVATE ${stand_ins})
target_compile_definitions(waferloom_ranks PRIVATE USE_C10D_GLOO)
