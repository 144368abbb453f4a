// RUN: waferloom-opt "%s" | waferloom-opt | FileCheck "%s"
// y = x w^T + x x. The product runs on one rectangle while the squares are taken on another, at the same addresses.

// CHECK: grid.parallel {
// CHECK: grid.product "ac,bc->ab" ({{.*}}) -> ({{.*}}) on <2x3 at (0, 0), x [1], y [0]>
// CHECK: }, {
// CHECK: grid.map "ab->ab" ({{.*}}) -> ({{.*}}) on <3x2 at (4, 1), x [0], y [1]>
grid.program @main sram 512 {
  %x = grid.external "x" <7x6xf32>
  %w = grid.external "w" <6x6xf32>
  %y = grid.external "y" <7x6xf32>
  %column = grid.alloc <7x6xf32, 1x3 at (0, 0), x [], y [0]> at 0
  %rows = grid.alloc <7x6xf32, 2x3 at (0, 0), x [], y [0]> at 72
  %weights = grid.alloc <6x6xf32, 2x3 at (0, 0), x [0], y []> at 144
  %product = grid.alloc <7x6xf32, 2x3 at (0, 0), x [1], y [0]> at 216
  %square = grid.alloc <7x6xf32, 3x2 at (4, 1), x [0], y [1]> at 0
  %arrived = grid.alloc <7x6xf32, 3x2 at (4, 1), x [0], y [1]> at 72
  grid.parallel {
    grid.stream %x -> %column
    grid.broadcast %column -> %rows
    grid.stream %w -> %weights
    grid.product "ac,bc->ab" (%rows, %weights) -> (%product) on <2x3 at (0, 0), x [1], y [0]>
  }, {
    grid.stream %x -> %square
    grid.map "ab->ab" (%square) -> (%square) on <3x2 at (4, 1), x [0], y [1]> {
    ^bb0(%value: f32):
      %squared = arith.mulf %value, %value : f32
      graph.yield %squared : f32
    }
  }
  grid.reshard async %product -> %arrived
  grid.spill %square -> %y
  grid.wait %arrived
  grid.spill add %arrived -> %y
}
