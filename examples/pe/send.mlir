// Sends 64 words from one PE to another, three hops to the east. docs/tutorials/write-a-kernel.md explains it.
pe.program @send on 4x1 {
  %x = grid.alloc "x" <64xf32, 1x1 at (0, 0), x [], y []> at 0
  %y = grid.alloc "y" <64xf32, 1x1 at (3, 0), x [], y []> at 0

  pe.route color 0 on (0, 0) [ramp -> east]
  pe.route color 0 on (1:3, 0) [west -> east]
  pe.route color 0 on (3, 0) [west -> ramp]

  pe.code on (0, 0) {
    pe.task @main { pe.copy %x -> color 0 }
  }
  pe.code on (3, 0) {
    pe.task @main { pe.copy color 0 -> %y }
  }
}

func.func @reference(%x: tensor<64xf32> {graph.name = "x"}) -> (tensor<64xf32> {graph.name = "y"}) {
  return %x : tensor<64xf32>
}
