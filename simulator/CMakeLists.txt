# The same three parts of MKL that libtorch links. oneDNN is no alternative: beside the copy inside libtorch, a second
# one silently falls back to its reference sgemm, which is six times slower.
foreach(part mkl_intel_lp64 mkl_gnu_thread mkl_core)
  find_library(${part}_library ${part} REQUIRED)
  list(APPEND mkl_libraries ${${part}_library})
endforeach()

waferloom_room(simulator
  SOURCES
    engine_options.cpp external_memory.cpp host_pages.cpp
    cycle/cores.cpp cycle/deadlock.cpp cycle/engine.cpp cycle/machine.cpp
    fast/block_size.cpp fast/engine.cpp fast/movement.cpp
    tiles/kernel_step.cpp tiles/lookup_kernel.cpp tiles/map_kernel.cpp tiles/product_kernel.cpp tiles/sram.cpp
    tiles/tile_store.cpp tiles/transfer.cpp
  USES program
  LIBRARIES ${mkl_libraries} OpenMP::OpenMP_CXX TBB::tbb TBB::tbbmalloc)
# The loops that copy and add tiles are vectorised only at this level.
target_compile_options(waferloom_simulator PRIVATE -O3)
