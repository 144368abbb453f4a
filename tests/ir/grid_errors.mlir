// RUN: waferloom-opt "%s" --split-input-file --verify-diagnostics

grid.program @gather_is_missing sram 1024 {
  %x = grid.alloc <8x8xf32, 2x2 at (0, 0), x [1], y [0]>
  %w = grid.alloc <8x8xf32, 2x2 at (0, 0), x [0], y []>
  %y = grid.alloc <8x8xf32, 2x2 at (0, 0), x [1], y [0]>
  // expected-error @below {{reads what its PEs do not hold: input 0 is <2x2 at (0, 0), x [1], y [0]>, but <2x2 at (0, 0), x [], y [0]> is needed}}
  grid.product "ac,bc->ab" (%x, %w) -> (%y) on <2x2 at (0, 0), x [1], y [0]>
}

// -----

grid.program @partial_sums_are_called_complete sram 1024 {
  %x = grid.alloc <8xf32, 2x1 at (0, 0), x [0], y []>
  %y = grid.alloc <f32, 2x1 at (0, 0), x [], y []>
  // expected-error @below {{leaves output 0 as <2x1 at (0, 0), x [] partial sum, y []>}}
  grid.product "a,a->." (%x, %x) -> (%y) on <2x1 at (0, 0), x [0], y []>
}

// -----

grid.program @reduce_is_missing sram 1024 {
  %partial = grid.alloc <8xf32, 2x1 at (0, 0), x [] partial sum, y []>
  %split = grid.alloc <8xf32, 2x1 at (0, 0), x [0], y []>
  // expected-error @below {{moves partial results; reduce them first}}
  grid.reshard %partial -> %split
}

// -----

grid.program @weights_are_not_streamed sram 1024 {
  %w = grid.external "w" <8xf32>
  %y = grid.alloc <f32, 1x1 at (0, 0), x [], y []>
  // expected-error @below {{reads 'w' (8xf32), which no PE holds; stream it first}}
  grid.product "a,a->." (%w, %w) -> (%y) on <1x1 at (0, 0), x [], y []>
}

// -----

grid.program @never_written sram 1024 {
  %y = grid.external "y" <8xf32>
  %a = grid.alloc <8xf32, 2x1 at (0, 0), x [0], y []>
  // expected-error @below {{reads a 8xf32 buffer where nothing has put the values it needs}}
  grid.spill %a -> %y
}

// -----

grid.program @wait_is_missing sram 1024 {
  %x = grid.external "x" <8xf32>
  %y = grid.external "y" <8xf32>
  %a = grid.alloc <8xf32, 2x1 at (0, 0), x [0], y []>
  grid.stream async %x -> %a
  // expected-error @below {{while it is still arriving; wait for it first}}
  grid.spill %a -> %y
}

// -----

grid.program @live_buffers_overlap sram 1024 {
  %x = grid.external "x" <8xf32>
  %y = grid.external "y" <8xf32>
  // expected-note @below {{that one is declared here}}
  %a = grid.alloc "a" <8xf32, 2x1 at (0, 0), x [0], y []> at 0
  %unused = grid.alloc <8xf32, 2x1 at (0, 0), x [0], y []> at 512
  // expected-error @below {{takes bytes 12 to 44, while 'a' (8xf32) is live at 0 to 16}}
  %b = grid.alloc <8xf32, 2x1 at (0, 0), x [], y []> at 12
  grid.stream %x -> %a
  grid.gather %a -> %b
  grid.spill %b -> %y
}

// -----

grid.program @both_slots_count sram 63 {
  // expected-error @below {{overflows SRAM: it ends at byte 64, but a PE has 63}}
  %a = grid.alloc <100xf32, 1x1 at (0, 0), x [], y [], window dim 0 size 8 slots 2> at 0
}

// -----

grid.program @buffer_lies_on_code sram 1024 code 128 {
  // expected-error @below {{starts at byte 64, but code takes the first 128}}
  %a = grid.alloc <8xf32, 1x1 at (0, 0), x [], y []> at 64
}

// -----

grid.program @loop_stops_early sram 1024 {
  %x = grid.external "x" <10xf32>
  %a = grid.alloc <10xf32, 1x1 at (0, 0), x [], y []>
  grid.loop 3 {
    // expected-error @below {{has 4 slices, but its loop counts 3}}
    grid.stream %x -> %a slice <dim 0 size 3>
  }
}

// -----

grid.program @regions_share_pes sram 1024 {
  %x = grid.external "x" <8xf32>
  %a = grid.alloc <8xf32, 2x2 at (0, 0), x [0], y []>
  %b = grid.alloc <8xf32, 2x2 at (1, 1), x [0], y []>
  // expected-error @below {{has regions whose rectangles overlap}}
  grid.parallel {
    grid.stream %x -> %a
  }, {
    grid.stream %x -> %b
  }
}

// -----

grid.program @address_would_wrap_round sram 1024 {
  // expected-error @below {{overflows SRAM: it starts at byte 9223372036854775804}}
  %a = grid.alloc <8xf32, 1x1 at (0, 0), x [], y []> at 9223372036854775804
}

// -----

grid.program @one_buffer_as_two_outputs sram 1024 {
  %x = grid.external "x" <8xf32>
  %y = grid.external "y" <8xf32>
  // expected-error @below {{writes 'y' (8xf32) twice}}
  grid.map "a->a,a" (%x) -> (%y, %y) {
  ^bb0(%value: f32):
    graph.yield %value, %value : f32, f32
  }
}

// -----

// Joining the loops of the next two programs would change their results.
grid.program @slices_come_from_two_tensors sram 1024 {
  %v = grid.external "v" <8xf32>
  %w = grid.external "w" <8xf32>
  %a = grid.alloc <8xf32, 1x1 at (0, 0), x [], y [], window dim 0 size 4 slots 2>
  grid.stream %w -> %a slice <dim 0 size 4>
  grid.loop 2 {
    // expected-error @below {{with other contents than its first slice came from}}
    grid.stream %v -> %a slice <dim 0 size 4 ahead 1>
  }
}

// -----

grid.program @one_loop_writes_rows_and_columns sram 1024 {
  %x = grid.external "x" <4x4xf32>
  %y = grid.external "y" <4x4xf32>
  %a = grid.alloc <4x4xf32, 1x1 at (0, 0), x [], y []>
  grid.stream %x -> %a
  grid.loop 2 {
    grid.spill %a -> %y slice <dim 0 size 2>
    // expected-error @below {{which its loop also writes, and not in the same slices}}
    grid.spill add %a -> %y slice <dim 1 size 2>
  }
}

// -----

grid.program @a_part_runs_off_the_end sram 1024 {
  %x = grid.external "x" <10xf32>
  grid.repeat 3 {
    %part = grid.part <4xf32> of %x dim 0 first 0
    %tile = grid.alloc <4xf32, 2x1 at (0, 0), x [0], y []>
    // expected-error @below {{uses a part that runs beyond 'x' (10xf32) in 3 rounds}}
    grid.stream %part -> %tile
  }
}

// -----

grid.program @the_parts_leave_a_gap sram 1024 {
  %x = grid.external "x" <4xbf16>
  %joined = grid.external <12xbf16>
  %tile = grid.alloc <4xbf16, 2x1 at (0, 0), x [0], y []>
  %whole = grid.alloc <12xbf16, 2x1 at (0, 0), x [0], y []>
  grid.stream %x -> %tile
  grid.repeat 2 {
    %part = grid.part <4xbf16> of %joined dim 0 first 0
    grid.spill %tile -> %part
  }
  // expected-error @below {{where nothing has put the values it needs}}
  grid.stream %joined -> %whole
}

// -----

grid.program @a_tensor_that_every_round_reads_is_overwritten_in_the_first sram 1024 {
  %x = grid.external "x" <4xf32>
  %y = grid.external "y" <4xf32>
  // expected-note @below {{that one is declared here}}
  %kept = grid.alloc <4xf32, 2x1 at (0, 0), x [0], y []> at 0
  grid.stream %x -> %kept
  grid.repeat 2 {
    grid.spill add %kept -> %y
    // expected-error @below {{takes bytes 0 to 8, while a 4xf32 buffer is live at 0 to 8}}
    %late = grid.alloc <4xf32, 2x1 at (0, 0), x [0], y []> at 0
    grid.stream %x -> %late
  }
}

// -----

grid.program @one_arrival_is_awaited_in_every_round sram 1024 {
  %x = grid.external "x" <4xf32>
  %tile = grid.alloc <4xf32, 2x1 at (0, 0), x [0], y []>
  grid.stream async %x -> %tile
  grid.repeat 2 {
    // expected-error @below {{which arrives only once}}
    grid.wait %tile
  }
}

// -----

grid.program @a_slot_is_refilled_while_its_spill_lags sram 1024 {
  %x = grid.external "x" <100xf32>
  %y = grid.external "y" <100xf32>
  %slots = grid.alloc <100xf32, 1x1 at (0, 0), x [], y [], window dim 0 size 1 slots 2>
  grid.loop 100 {
    grid.wait %y leaving 2
    // expected-error @below {{while it is in flight}}
    grid.stream %x -> %slots slice <dim 0 size 1>
    grid.spill async %slots -> %y slice <dim 0 size 1>
  }
  grid.wait %y leaving 0
}
