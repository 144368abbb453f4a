// RUN: waferloom-opt "%s" --wl-lower-to-pe | waferloom-opt --mlir-print-op-generic | waferloom-opt --wl-verify-pe | FileCheck "%s"

// A stream is a multicast down the column on a colour of its own, and its wait is the wait for a microthread.
// CHECK-LABEL: pe.program @stream on 1x3
// CHECK:      pe.route color 3 on (0, -1) [ramp -> south]
// CHECK-NEXT: pe.route color 3 on (0, 0:2) [north -> south + ramp]
// CHECK-NEXT: pe.route color 3 on (0, 2) [north -> ramp]
// CHECK:      pe.code on (0, -1)
// CHECK:        pe.copy %0[0:8] -> color 3
// CHECK:      pe.code on (0, 0:3)
// CHECK:        pe.copy color 3 -> %1[0:8] async 3
// CHECK-NEXT:   pe.wait 3
grid.program @stream sram 64 {
  %w = grid.external "w" <8xf32>
  %tile = grid.alloc <8xf32, 1x3 at (0, 0), x [], y []> at 0
  grid.stream async %w -> %tile
  grid.wait %tile
}

// In a gather the PEs of a row take turns on one colour. The ports meet before they overwrite what they have read.
// CHECK-LABEL: pe.program @gather on 3x1
// CHECK: pe.route color 0 on (1, 0) [west -> east + ramp for 2, ramp -> west + east + ramp for 2, east -> west + ramp]
// CHECK: pe.code on (0, -1)
// CHECK:      pe.copy %0[0:2] -> color 3
// CHECK-NEXT: pe.barrier
// CHECK-NEXT: pe.add color 2, %0[0:6] -> %0[0:6]
grid.program @gather sram 64 {
  %x = grid.external "x" <6xf32>
  %part = grid.alloc <6xf32, 3x1 at (0, 0), x [0], y []> at 0
  %whole = grid.alloc <6xf32, 3x1 at (0, 0), x [], y []> at 8
  grid.stream %x -> %part
  grid.gather %part -> %whole
  grid.spill add %whole -> %x
}
