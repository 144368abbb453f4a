// RUN: waferloom-opt "%s" --split-input-file --verify-diagnostics

grid.program @a_round_overwrites_the_one_before sram 1024 {
  %x = grid.external "x" <4xf32>
  %y = grid.external "y" <4xf32>
  // expected-note @below {{declared here}}
  %held = grid.alloc <4xf32, 2x1 at (0, 0), x [0], y [], copies 2>
  grid.repeat 5 {
    grid.phase lag 0 turn 0
    grid.stream %x -> %held
    grid.phase lag 2 turn 1
    // expected-error @below {{after a later round has overwritten it; it needs 3 copies, and has 2}}
    grid.spill add %held -> %y
  }
}

// -----

grid.program @two_transfers_cross_in_one_turn sram 1024 {
  %x = grid.external "x" <4xf32>
  %above = grid.alloc <4xf32, 2x1 at (0, 0), x [0], y []>
  %below = grid.alloc <4xf32, 2x1 at (1, 3), x [0], y []>
  grid.repeat 1 {
    // expected-note @below {{declared here}}
    grid.phase lag 0 turn 4
    grid.stream %x -> %above
    // expected-error @below {{takes PEs or links that another phase has in turn 4}}
    grid.phase lag 1 turn 4
    grid.stream %x -> %below
  }
}

// -----

grid.program @a_reader_runs_before_its_writer sram 1024 {
  grid.repeat 2 {
    grid.phase lag 1 turn 0
    // expected-error @below {{must not run before the phase above it}}
    grid.phase lag 0 turn 1
  }
}

// -----

grid.program @two_phases_write_one_buffer sram 1024 {
  %x = grid.external "x" <4xf32>
  %held = grid.alloc <4xf32, 2x1 at (0, 0), x [0], y [], copies 4>
  grid.repeat 5 {
    grid.phase lag 0 turn 0
    grid.stream %x -> %held
    grid.phase lag 1 turn 1
    // expected-error @below {{which an earlier phase uses}}
    grid.stream %x -> %held
  }
}

// -----

grid.program @what_waits_between_phases_keeps_its_bytes sram 1024 {
  %x = grid.external "x" <4xf32>
  %y = grid.external "y" <4xf32>
  // expected-note @below {{declared here}}
  %held = grid.alloc <4xf32, 2x1 at (0, 0), x [0], y [], copies 2> at 0
  // expected-error @below {{takes bytes 8 to 16, while a 4xf32 buffer is live at 0 to 16}}
  %later = grid.alloc <4xf32, 2x1 at (0, 0), x [0], y []> at 8
  grid.repeat 5 {
    grid.phase lag 0 turn 0
    grid.stream %x -> %held
    grid.phase lag 1 turn 1
    grid.spill add %held -> %y
    grid.phase lag 2 turn 2
    grid.stream %x -> %later
  }
}

// -----

grid.program @copies_outside_phases sram 1024 {
  %x = grid.external "x" <4xf32>
  %held = grid.alloc <4xf32, 2x1 at (0, 0), x [0], y [], copies 2>
  // expected-error @below {{which has copies, outside its phases}}
  grid.stream %x -> %held
}

// -----

grid.program @a_phase_outside_a_repeat sram 1024 {
  // expected-error @below {{must be directly in an outermost repeat that begins with a phase}}
  grid.phase lag 0 turn 0
}
