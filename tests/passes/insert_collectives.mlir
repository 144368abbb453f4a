// RUN: waferloom-opt "%s" --wl-insert-collectives | FileCheck "%s"

#outputs = #grid.layout<4x2 at (0, 0), x [1], y [0]>
#inputs = #grid.layout<4x2 at (0, 0), x [2], y [0]>

// CHECK-LABEL: grid.program @three_layers sram 44976
// CHECK-COUNT-2: grid.stream
// CHECK-NEXT: %[[PARTIAL:.*]] = grid.alloc <8x8xf32, 4x2 at (0, 0), x [] partial sum, y [0]>
// CHECK-NEXT: grid.product
// CHECK-NEXT: %[[SUMMED:.*]] = grid.alloc <8x8xf32, 4x2 at (0, 0), x [], y [0]>
// CHECK-NEXT: grid.reduce %[[PARTIAL]] -> %[[SUMMED]]
// CHECK: grid.product "ac,bc->ab" (%[[SUMMED]], %{{.*}}) -> (%[[SPLIT:.*]]) on
// CHECK: grid.gather %[[SPLIT]]
// CHECK: grid.product
// CHECK-NEXT: grid.spill add
func.func @three_layers(%x: tensor<8x8xf32> {graph.name = "x", graph.batch}, %w: tensor<8x8xf32> {graph.name = "w"})
    -> (tensor<8x8xf32> {graph.name = "y", graph.add}) {
  %0 = graph.product "ac,bc->ab" (%x, %w) {grid.placement = #inputs} : (tensor<8x8xf32>, tensor<8x8xf32>) -> tensor<8x8xf32>
  %1 = graph.product "ac,bc->ab" (%0, %w) {grid.placement = #outputs} : (tensor<8x8xf32>, tensor<8x8xf32>) -> tensor<8x8xf32>
  %2 = graph.product "ac,bc->ab" (%1, %w) {grid.placement = #outputs} : (tensor<8x8xf32>, tensor<8x8xf32>) -> tensor<8x8xf32>
  return %2 : tensor<8x8xf32>
}

// A product cannot work in place, so the new w waits in a temporary.
// CHECK-LABEL: grid.program @state_that_is_still_read
// CHECK: %[[W:.*]] = grid.external "w"
// CHECK: %[[NEW:.*]] = grid.external <8x8xf32>
// CHECK: grid.product "ac,cb->ab" (%[[W]], %[[W]]) -> (%[[NEW]])
// CHECK: grid.map "ab->ab" (%[[NEW]]) -> (%[[W]])
func.func @state_that_is_still_read(%w: tensor<8x8xf32> {graph.name = "w"}) -> (tensor<8x8xf32> {graph.name = "w"}) {
  %0 = graph.product "ac,cb->ab" (%w, %w) : (tensor<8x8xf32>, tensor<8x8xf32>) -> tensor<8x8xf32>
  return %0 : tensor<8x8xf32>
}
