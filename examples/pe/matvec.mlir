// y = w x on a column of two PEs, with everything in external memory. The port sends x, then w two rows at a time, and
// each PE keeps only its half of x. docs/pe-dialect.md explains the ops.
pe.program @matvec on 1x2 {
  %w = grid.external "w" <6x8xf32>
  %x = grid.external "x" <8xf32>
  %y = grid.external "y" <6xf32>
  %half = grid.alloc <8xf32, 1x2 at (0, 0), x [], y [0]> at 0
  %rows = grid.alloc <6x8xf32, 1x2 at (0, 0), x [], y [1], window dim 0 size 2 slots 1> at 16
  %sums = grid.alloc <6xf32, 1x2 at (0, 0), x [], y [] partial sum> at 48

  pe.kernel @multiply {
    grid.product "ab,b->a" (%rows, %half) -> (%sums) on <1x2 at (0, 0), x [], y [1]> slice <dim 0 size 2>
  }

  // Down the column, in turns: the halves of x, then of each slice of w.
  pe.route color 0 on (0, -1) [ramp -> south]
  pe.route color 0 on (0, 0) [north -> ramp for 4, north -> south for 4,
                              north -> ramp for 8, north -> south for 8,
                              north -> ramp for 8, north -> south for 8,
                              north -> ramp for 8, north -> south]
  pe.route color 0 on (0, 1) [north -> ramp]
  // Back up it: the first PE's sums, then the second's.
  pe.route color 1 on (0, 1) [ramp -> north]
  pe.route color 1 on (0, 0) [ramp -> north for 6, south -> north]
  pe.route color 1 on (0, -1) [south -> ramp]

  pe.code on (0, -1) {
    pe.task @main {
      pe.copy %x -> color 0
      pe.copy %w[0:4, 8:12, 4:8, 12:16] -> color 0
      pe.copy %w[16:20, 24:28, 20:24, 28:32] -> color 0
      pe.copy %w[32:36, 40:44, 36:40, 44:48] -> color 0
      pe.copy color 1 -> %y
      pe.add %y, color 1 -> %y
    }
  }
  pe.code on (0, 0:2) {
    pe.task @main {
      pe.copy color 0 -> %half
      pe.copy color 0 -> %rows
      pe.call @multiply slice 0
      pe.copy color 0 -> %rows
      pe.call @multiply slice 1
      pe.copy color 0 -> %rows
      pe.call @multiply slice 2
      pe.copy %sums -> color 1
    }
  }
}

func.func @reference(%w: tensor<6x8xf32> {graph.name = "w"}, %x: tensor<8xf32> {graph.name = "x"})
    -> (tensor<6xf32> {graph.name = "y"}) {
  %y = graph.product "ab,b->a" (%w, %x) : (tensor<6x8xf32>, tensor<8xf32>) -> tensor<6xf32>
  return %y : tensor<6xf32>
}
