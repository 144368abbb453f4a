// Two PEs send each other a vector at the same time, and each adds what it gets to its own.
// Without `async` they deadlock. docs/tutorials/write-a-kernel.md explains it.
pe.program @swap on 2x1 {
  %x = grid.alloc "x" <2x64xf32, 2x1 at (0, 0), x [0], y []> at 0
  %y = grid.alloc "y" <64xf32, 2x1 at (0, 0), x [], y []> at 256

  pe.route color 0 on (0, 0) [ramp -> east]
  pe.route color 0 on (1, 0) [west -> ramp]
  pe.route color 1 on (1, 0) [ramp -> west]
  pe.route color 1 on (0, 0) [east -> ramp]

  pe.code on (0, 0) {
    pe.task @main {
      pe.copy %x -> color 0 async 0
      pe.add %x, color 1 -> %y
    }
  }
  pe.code on (1, 0) {
    pe.task @main {
      pe.copy %x -> color 1 async 0
      pe.add %x, color 0 -> %y
    }
  }
}

func.func @reference(%x: tensor<2x64xf32> {graph.name = "x"}) -> (tensor<64xf32> {graph.name = "y"}) {
  %y = graph.reduce %x [0] : tensor<2x64xf32> -> tensor<64xf32>
  return %y : tensor<64xf32>
}
