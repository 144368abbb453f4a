waferloom_room(simulator
  SOURCES
    engine_options.cpp external_memory.cpp host_memory.cpp host_pages.cpp
    cycle/cores.cpp cycle/deadlock.cpp cycle/engine.cpp cycle/machine.cpp
    fast/engine.cpp fast/movement.cpp
    joined/address_plan.cpp joined/dataflow.cpp joined/group.cpp joined/group_cost.cpp joined/group_step.cpp
    joined/grouping.cpp joined/runner.cpp joined/scratch_plan.cpp joined/storage_order.cpp
    products/matrices.cpp
    tiles/kernel_step.cpp tiles/lookup_kernel.cpp tiles/map_kernel.cpp tiles/product_kernel.cpp tiles/sram.cpp
    tiles/tile_store.cpp tiles/transfer.cpp
  USES program
  LIBRARIES TBB::tbb TBB::tbbmalloc)
# The loops that copy and add tiles are vectorised only at -O3, and products rely on fused multiply-adds.
if(NOT WAFERLOOM_SANITIZERS)
  target_compile_options(waferloom_simulator PRIVATE -O3)
endif()
target_compile_options(waferloom_simulator PRIVATE -ffp-contract=fast)
