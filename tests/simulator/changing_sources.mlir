// RUN: waferloom-opt "%s" | FileCheck "%s"
// x = w, w = 2 x and y = x, all from the old values. So the copy of x cannot be just another name for it, and the doubled
// x cannot go straight to where w is still to be read.

// CHECK: grid.program @main
grid.program @main sram 512 {
  %x = grid.external "x" <4x6xf32>
  %w = grid.external "w" <4x6xf32>
  %y = grid.external "y" <4x6xf32>
  %oldX = grid.alloc <4x6xf32, 2x2 at (0, 0), x [1], y [0]> at 0
  %oldW = grid.alloc <4x6xf32, 2x2 at (0, 0), x [1], y [0]> at 32
  %twice = grid.alloc <4x6xf32, 2x2 at (0, 0), x [1], y [0]> at 64
  grid.stream %x -> %oldX
  grid.map "ab->ab" (%oldX) -> (%twice) on <2x2 at (0, 0), x [1], y [0]> {
  ^bb0(%value: f32):
    %sum = arith.addf %value, %value : f32
    graph.yield %sum : f32
  }
  grid.stream %w -> %oldW
  grid.spill %oldW -> %x
  grid.spill %twice -> %w
  grid.spill %oldX -> %y
}
