// RUN: waferloom-opt "%s" --wl-insert-collectives --wl-stream-weights | FileCheck "%s"

#one_pe = #grid.layout<1x1 at (0, 0), x [], y []>

// The second weight takes 64 KiB, so it comes in slices. The first slice travels during the product before it.
// CHECK: %[[LARGE:.*]] = grid.external "large"
// CHECK: %[[SLOTS:.*]] = grid.alloc "large" <1024x16xf32, {{.*}}, window dim 0 size [[SIZE:[0-9]+]] slots 2>
// CHECK-NEXT: grid.stream async %[[LARGE]] -> %[[SLOTS]] slice <dim 0 size [[SIZE]]>
// CHECK-NEXT: grid.product
// CHECK: grid.loop
// CHECK-NEXT: grid.wait %[[SLOTS]]
// CHECK-NEXT: grid.stream async %[[LARGE]] -> %[[SLOTS]] slice <dim 0 size [[SIZE]] ahead 1>
// CHECK-NEXT: grid.wait %[[Y:[0-9]+]] leaving 1
// CHECK-NEXT: grid.product {{.*}} slice <dim 1 size [[SIZE]]>
// CHECK-NEXT: grid.spill async %{{.*}} -> %[[Y]] slice <dim 1 size [[SIZE]]>
// CHECK-NEXT: }
// CHECK-NEXT: grid.wait %[[Y]] leaving 0
func.func @main(%x: tensor<2x16xf32> {graph.name = "x", graph.batch}, %small: tensor<16x16xf32> {graph.name = "small"},
                %large: tensor<1024x16xf32> {graph.name = "large"}) -> (tensor<2x1024xf32> {graph.name = "y"}) {
  %0 = graph.product "ac,bc->ab" (%x, %small) {grid.placement = #one_pe} : (tensor<2x16xf32>, tensor<16x16xf32>) -> tensor<2x16xf32>
  %1 = graph.product "ac,bc->ab" (%0, %large) {grid.placement = #one_pe} : (tensor<2x16xf32>, tensor<1024x16xf32>) -> tensor<2x1024xf32>
  return %1 : tensor<2x1024xf32>
}

// CHECK-LABEL: grid.program @state_is_stored_after_the_loop_that_streams_it
// CHECK: grid.loop
// CHECK: grid.spill %{{[0-9]+}} -> %{{[0-9]+$}}
func.func @state_is_stored_after_the_loop_that_streams_it(%m: tensor<1024x16xf32> {graph.name = "m"})
    -> (tensor<1024x16xf32> {graph.name = "m"}) {
  %0 = graph.product "ab,ab->ab" (%m, %m) {grid.placement = #one_pe} : (tensor<1024x16xf32>, tensor<1024x16xf32>) -> tensor<1024x16xf32>
  return %0 : tensor<1024x16xf32>
}
