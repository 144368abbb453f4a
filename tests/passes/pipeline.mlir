// RUN: waferloom-opt "%s" --wl-split-batch --wl-cut-stages --micro-batch 1 --stages 2 | FileCheck "%s" --check-prefix=CUT
// RUN: waferloom-opt "%s" --wl-compile-pipeline --micro-batch 1 --stages 2 --grid 2x1 | waferloom-opt | FileCheck "%s"

// Each weight's gradient is worked out in that weight's stage. The last stage turns round within one phase.
// CUT: graph.product "ac,bc->ab" {{.*}}grid.phase = array<i64: 1, 1>, grid.stage = 0
// CUT-COUNT-3: graph.product {{.*}}grid.phase = array<i64: 2, 1>, grid.stage = 1
// CUT-NEXT: graph.product "ca,cb->ab" {{.*}}grid.phase = array<i64: 3, 0>, grid.stage = 0

// Weights come before the micro-batches.
// CHECK: grid.repeat 1 {
// CHECK-COUNT-2: grid.stream

// The input arrives a tick before its forward pass, and the backward pass reads it two ticks after that.
// CHECK: grid.repeat 8 samples 1 {
// CHECK: %[[X:[0-9]+]] = grid.alloc "x" <1x4xf32, {{.*}}, copies 3>
// CHECK: grid.phase lag 0 turn
// CHECK-NEXT: grid.stream %{{.*}} -> %[[X]]
// CHECK-NEXT: grid.phase lag 1 turn 1
// CHECK-NEXT: grid.gather %[[X]]
// CHECK-NEXT: grid.product "ac,bc->ab"
// CHECK-NEXT: grid.phase lag 1 turn
// CHECK-NEXT: grid.reshard
// CHECK-NEXT: grid.phase lag 2 turn 1
// CHECK-NOT: grid.spill
// CHECK: grid.phase lag 3 turn 0
// CHECK: grid.gather %[[X]]
// CHECK: grid.product "ca,cb->ab"
// CHECK-NOT: grid.spill

// Gradients leave once.
// CHECK: grid.repeat 1 {
// CHECK-COUNT-2: grid.spill add
#backward = loc(callsite("mm" at "backward"))
func.func @main(%x: tensor<8x4xf32> {graph.name = "x", graph.batch}, %v: tensor<5x4xf32> {graph.name = "v"},
                %w: tensor<6x5xf32> {graph.name = "w"})
    -> (tensor<5x4xf32> {graph.name = "dv", graph.add}, tensor<6x5xf32> {graph.name = "dw", graph.add}) {
  %h = graph.product "ac,bc->ab" (%x, %v) : (tensor<8x4xf32>, tensor<5x4xf32>) -> tensor<8x5xf32>
  %y = graph.product "ac,bc->ab" (%h, %w) : (tensor<8x5xf32>, tensor<6x5xf32>) -> tensor<8x6xf32>
  %dy = graph.map "ab->ab" (%y) : (tensor<8x6xf32>) -> tensor<8x6xf32> {
  ^bb0(%each: f32):
    %0 = arith.addf %each, %each : f32
    graph.yield %0 : f32
  } loc(#backward)
  %dh = graph.product "ac,cb->ab" (%dy, %w) : (tensor<8x6xf32>, tensor<6x5xf32>) -> tensor<8x5xf32> loc(#backward)
  %dw = graph.product "ca,cb->ab" (%dy, %h) : (tensor<8x6xf32>, tensor<8x5xf32>) -> tensor<6x5xf32> loc(#backward)
  %dv = graph.product "ca,cb->ab" (%dh, %x) : (tensor<8x5xf32>, tensor<8x4xf32>) -> tensor<5x4xf32> loc(#backward)
  return %dv, %dw : tensor<5x4xf32>, tensor<6x5xf32>
}
