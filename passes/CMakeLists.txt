waferloom_room(passes
  SOURCES
    pipeline.cpp
    cost/cycles.cpp cost/estimate.cpp cost/reduce_cycles.cpp
    graph/decompose.cpp graph/fuse.cpp graph/maps.cpp graph/refine_dims.cpp
    grid/choose_layouts.cpp grid/conversions.cpp grid/insert_collectives.cpp grid/layout_search.cpp grid/plan_sram.cpp
    grid/stream_weights.cpp
    pe/builder.cpp pe/exchange.cpp pe/lines.cpp pe/lower_to_pe.cpp pe/lowering.cpp pe/placed_tensor.cpp pe/products.cpp pe/reduce.cpp
  USES ir)
