// Adds up a vector from each of eight PEs, in one pipeline. docs/tutorials/write-a-kernel.md explains it.
pe.program @row_sum on 8x1 {
  %x = grid.alloc "x" <8x256xf32, 8x1 at (0, 0), x [0], y []> at 0
  %y = grid.alloc "y" <256xf32, 1x1 at (0, 0), x [], y []> at 1024

  // Odd PEs send on colour 0, and even ones on colour 1.
  pe.route color 0 on (1:8:2, 0) [ramp -> west]
  pe.route color 0 on (0:8:2, 0) [east -> ramp]
  pe.route color 1 on (2:8:2, 0) [ramp -> west]
  pe.route color 1 on (1:7:2, 0) [east -> ramp]

  pe.code on (7, 0) {
    pe.task @main { pe.copy %x -> color 0 }
  }
  pe.code on (2:8:2, 0) {
    pe.task @main { pe.add %x, color 0 -> color 1 }
  }
  pe.code on (1:7:2, 0) {
    pe.task @main { pe.add %x, color 1 -> color 0 }
  }
  pe.code on (0, 0) {
    pe.task @main { pe.add %x, color 0 -> %y }
  }
}

func.func @reference(%x: tensor<8x256xf32> {graph.name = "x"}) -> (tensor<256xf32> {graph.name = "y"}) {
  %y = graph.reduce %x [0] : tensor<8x256xf32> -> tensor<256xf32>
  return %y : tensor<256xf32>
}
