// RUN: waferloom-opt "%s" --wl-plan-sram --split-input-file --verify-diagnostics | FileCheck "%s"

// The third buffer takes the place of the first, which is dead by then. Two buffers are all that fits.
// CHECK: grid.alloc "a" {{.*}} at 0{{$}}
// CHECK: grid.alloc "b" {{.*}} at 128{{$}}
// CHECK: grid.alloc "c" {{.*}} at 0{{$}}
grid.program @chain sram 256 {
  %x = grid.external "x" <8x8xf32>
  %a = grid.alloc "a" <8x8xf32, 2x1 at (0, 0), x [0], y []>
  %b = grid.alloc "b" <8x8xf32, 2x1 at (0, 0), x [1], y []>
  %c = grid.alloc "c" <8x8xf32, 2x1 at (0, 0), x [0], y []>
  grid.stream %x -> %a
  grid.reshard %a -> %b
  grid.reshard %b -> %c
  grid.spill %c -> %x
}

// -----

// expected-error @below {{'too_much' needs 384 bytes per PE, and 256 are available. The largest of the 2 tensors alive at that point is the result of aten::mm (8x8xf32) in module 'fc', with 256 bytes per PE}}
module {
  grid.program @too_much sram 256 {
    %x = grid.external "x" <8x8xf32>
    %a = grid.alloc <8x8xf32, 2x1 at (0, 0), x [0], y []>
    %b = grid.alloc <8x8xf32, 2x1 at (0, 0), x [], y []> loc("aten::mm"("fc"))
    grid.stream %x -> %a
    grid.gather %a -> %b
  }
}
