// RUN: waferloom-opt "%s" --wl-split-batch --micro-batch 2 | FileCheck "%s"
// RUN: waferloom-opt "%s" --wl-compile --micro-batch 2 --grid 2x2 | FileCheck "%s" --check-prefix=GRID

// The count of the whole batch comes first. Five samples are two rounds of two, and one of one.
// CHECK: %[[COUNT:.*]] = graph.map "a->." (%arg1)
// CHECK: graph.blocks 2 of 2 samples ["sum"] : tensor<4xf32>
// CHECK: graph.take %arg0 dim 0 : tensor<5x4xf32> -> tensor<2x4xf32>
// CHECK: graph.map {{.*}}%[[COUNT]]
// CHECK: graph.take %arg0 dim 0 : tensor<5x4xf32> -> tensor<1x4xf32>

// GRID: %[[GRADIENT:.*]] = grid.external "gradient"
// GRID: grid.repeat 2 samples 2
// GRID: grid.part <2x4xf32> of %{{.*}} dim 0 first 0
// GRID: grid.spill add %{{.*}} -> %[[GRADIENT]]
// GRID: grid.repeat 1 samples 1
// GRID: grid.part <1x4xf32> of %{{.*}} dim 0 first 4
func.func @main(%x: tensor<5x4xf32> {graph.name = "x", graph.batch}, %mask: tensor<5xf32> {graph.name = "mask", graph.batch},
                %w: tensor<4xf32> {graph.name = "w"}) -> (tensor<4xf32> {graph.name = "gradient", graph.add}) {
  %count = graph.map "a->." (%mask) : (tensor<5xf32>) -> tensor<f32> {
  ^bb0(%m: f32):
    graph.yield %m : f32
  }
  %y = graph.product "ab,b->a" (%x, %w) : (tensor<5x4xf32>, tensor<4xf32>) -> tensor<5xf32>
  %share = graph.map "a,.->a" (%y, %count) : (tensor<5xf32>, tensor<f32>) -> tensor<5xf32> {
  ^bb0(%each: f32, %all: f32):
    %0 = arith.divf %each, %all : f32
    graph.yield %0 : f32
  }
  %gradient = graph.product "ab,a->b" (%x, %share) : (tensor<5x4xf32>, tensor<5xf32>) -> tensor<4xf32>
  return %gradient : tensor<4xf32>
}
