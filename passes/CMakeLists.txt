add_subdirectory(placer)

waferloom_room(graph_passes
  SOURCES
    graph/blocks.cpp graph/cut_blocks.cpp graph/decompose.cpp graph/dependence.cpp graph/fuse.cpp graph/maps.cpp
    graph/refine_dims.cpp graph/regroup.cpp graph/residence.cpp graph/sample_flow.cpp graph/skip_zeros.cpp
    graph/split_batch.cpp
  USES ir
  HEADERS_FROM passes) # passes.h and options.h, which declare what every pass is and takes

waferloom_room(costs
  SOURCES
    cost/cycles.cpp cost/estimate.cpp cost/overlapped_rounds.cpp cost/reduce_cycles.cpp cost/sliced_movement.cpp
    cost/stage_costs.cpp
  USES program)

waferloom_room(pe_passes
  SOURCES
    pe/builder.cpp pe/exchange.cpp pe/lanes.cpp pe/lines.cpp pe/lower_to_pe.cpp pe/lowering.cpp pe/pieces.cpp
    pe/placed_tensor.cpp pe/products.cpp pe/reduce.cpp pe/traffic.cpp
  USES costs ir
  HEADERS_FROM passes)

waferloom_room(grid_passes
  SOURCES
    grid/choose_layouts.cpp grid/conversions.cpp grid/dataflow.cpp grid/emitter.cpp grid/evictions.cpp
    grid/footprint.cpp grid/insert_collectives.cpp grid/layout_reason.cpp grid/layout_search.cpp grid/plan_sram.cpp
    grid/resting.cpp grid/save_sram.cpp grid/slicing.cpp grid/stream_weights.cpp
  USES costs graph_passes)

waferloom_room(passes
  SOURCES
    compile.cpp micro_batch_search.cpp pass_list.cpp sram_fitting.cpp
    pipeline/cut_stages.cpp pipeline/floor_planner.cpp pipeline/keep_weights.cpp pipeline/layers.cpp
    pipeline/negotiation.cpp pipeline/pipeline_search.cpp pipeline/place_stages.cpp pipeline/route_stages.cpp
    pipeline/stage_graph.cpp pipeline/stage_price.cpp pipeline/stage_shapes.cpp
  USES grid_passes pe_passes placer)
