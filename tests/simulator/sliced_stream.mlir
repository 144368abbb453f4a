// RUN: waferloom-opt "%s" | waferloom-opt | FileCheck "%s"
// y = x w^T. The ten rows of w arrive three at a time, each slice while the one before it is multiplied.

// CHECK: grid.alloc <10x6xf32, 2x3 at (0, 0), x [1], y [], window dim 0 size 3 slots 2> at 64
// CHECK: grid.loop 4 {
// CHECK: grid.stream async %{{.*}} -> %{{.*}} slice <dim 0 size 3 ahead 1>
grid.program @main sram 256 {
  %x = grid.external "x" <7x6xf32>
  %w = grid.external "w" <10x6xf32>
  %y = grid.external "y" <7x10xf32>
  %tokens = grid.alloc <7x6xf32, 2x3 at (0, 0), x [1], y [0]> at 0
  %weights = grid.alloc <10x6xf32, 2x3 at (0, 0), x [1], y [], window dim 0 size 3 slots 2> at 64
  %partial = grid.alloc <7x10xf32, 2x3 at (0, 0), x [] partial sum, y [0], window dim 1 size 3 slots 1> at 136
  %result = grid.alloc <7x10xf32, 2x3 at (0, 0), x [1], y [0]> at 176
  grid.stream %x -> %tokens
  grid.stream async %w -> %weights slice <dim 0 size 3>
  grid.loop 4 {
    grid.wait %weights
    grid.stream async %w -> %weights slice <dim 0 size 3 ahead 1>
    grid.product "ac,bc->ab" (%tokens, %weights) -> (%partial) on <2x3 at (0, 0), x [2], y [0]> slice <dim 1 size 3>
    grid.reduce %partial -> %result slice <dim 1 size 3>
  }
  grid.spill %result -> %y
}
