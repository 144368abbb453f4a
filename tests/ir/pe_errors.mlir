// RUN: split-file "%s" "%t"
// RUN: for f in "%t"/*.mlir; do %exits 1 waferloom-opt --wl-verify-pe "$f" | FileCheck "$f" || exit 1; done

//--- no_route_for_a_send.mlir
// CHECK: mlir:3:40: missing route: PE (0, 0) sends on colour 2, but its router does not take that colour from the ramp
pe.program @p on 1x1 {
  pe.code on (0, 0) { pe.task @main {  pe.copy 1.0 -> color 2 length 4 } }
}

//--- no_route_for_a_receive.mlir
// CHECK: missing route: PE (0, 0) receives on colour 2, but its router does not hand that colour to the ramp
pe.program @p on 1x1 {
  pe.code on (0, 0) { pe.task @main { pe.copy color 2 -> r0 } }
}

//--- no_sender.mlir
// CHECK: missing route: PE (1, 0) takes colour 2 from the west, but PE (0, 0) does not send it east
pe.program @p on 2x1 {
  pe.route color 2 on (1, 0) [west -> ramp]
  pe.code on (1, 0) { pe.task @main { pe.copy color 2 -> r0 } }
}

//--- over_the_edge.mlir
// CHECK: the route of colour 0 at PE (0, 0) uses the link to the west, where the program ends
pe.program @p on 1x1 {
  pe.route color 0 on (0, 0) [ramp -> west]
}

//--- two_flows_meet.mlir
// CHECK: mlir:3:3: colour clash: PE (0, 0) sends colour 0 east, but at PE (1, 0) that colour comes from the ramp ({{.*}}mlir:4:3)
pe.program @p on 3x1 {
  pe.route color 0 on (0, 0) [ramp -> east]
  pe.route color 0 on (1, 0) [ramp -> east]
}

//--- two_inputs_at_once.mlir
// CHECK: colour clash: a colour takes from one side at a time
pe.program @p on 3x1 {
  pe.route color 0 on (1, 0) [west -> ramp, east -> ramp]
}

//--- endless_circle.mlir
// CHECK: colour 0 would circle through PE (0, 0) for ever
pe.program @p on 2x2 {
  pe.route color 0 on (0, 0) [ramp -> east for 1, south -> east]
  pe.route color 0 on (1, 0) [west -> south]
  pe.route color 0 on (1, 1) [north -> west]
  pe.route color 0 on (0, 1) [east -> north]
  pe.code on (0, 0) { pe.task @main { pe.copy r0 -> color 0 length 1 } }
}

//--- endless_tasks.mlir
// CHECK: a task can activate only those written after it, and 'main' is not
pe.program @p on 1x1 {
  pe.code on (0, 0) { pe.task @main { pe.activate @main } }
}

//--- no_such_colour.mlir
// CHECK: colour 24 does not exist; they run from 0 to 23
pe.program @p on 1x1 {
  pe.route color 24 on (0, 0) [ramp -> ramp]
}

//--- too_many_queues.mlir
// CHECK: this code needs 9 input queues, one for each colour, and a PE of wse3 has 8
pe.program @p on 1x1 {
  pe.code on (0, 0) {
    pe.task @main {
      pe.fma color 0, color 1, color 2 -> r0
      pe.fma color 3, color 4, color 5 -> r0
      pe.fma color 6, color 7, color 8 -> r0
    }
  }
}

//--- beyond_its_buffer.mlir
// CHECK: element 8 lies outside 'x' (16xf32), which has 8 here
pe.program @p on 2x1 {
  %x = grid.alloc "x" <16xf32, 2x1 at (0, 0), x [0], y []> at 0
  pe.code on (0, 0) { pe.task @main { pe.copy 0.0 -> %x[0:9] } }
}

//--- far_away.mlir
// CHECK: this op has an impossible rectangle
pe.program @p on 1x1 {
  %x = grid.alloc <16xf32, 1x1 at (9223372036854775807, 0), x [], y []> at 0
}

//--- another_pes_buffer.mlir
// CHECK: some of the PEs that run this code are not
pe.program @p on 2x1 {
  %x = grid.alloc <16xf32, 1x1 at (0, 0), x [], y []> at 0
  pe.code on (0:2, 0) { pe.task @main { pe.copy 0.0 -> %x } }
}

//--- external_memory_on_a_pe.mlir
// CHECK: 'w' (4xf32) is in external memory, which only ports reach
pe.program @p on 1x1 {
  %w = grid.external "w" <4xf32>
  pe.code on (0, 0) { pe.task @main { pe.copy 0.0 -> %w } }
}

//--- lengths_differ.mlir
// CHECK: operands differ in length: one has 4 elements, and another 8
pe.program @p on 1x1 {
  %x = grid.alloc <16xf32, 1x1 at (0, 0), x [], y []> at 0
  pe.code on (0, 0) { pe.task @main { pe.copy %x[0:4] -> %x[8:16] } }
}

//--- two_codes.mlir
// CHECK: PE (1, 0) already has the code at {{.*}}mlir:3:3
pe.program @p on 2x1 {
  pe.code on (0:2, 0) { pe.task @main { pe.wait 0 } }
  pe.code on (1, 0) { pe.task @main { pe.wait 0 } }
}

//--- misplaced.mlir
// CHECK: 'pe.wait' op cannot stand directly in a pe.code
pe.program @p on 1x1 {
  pe.code on (0, 0) { pe.wait 0 }
}

//--- no_such_kernel.mlir
// CHECK: calls @gemm, but the program has no such pe.kernel
pe.program @p on 1x1 {
  pe.code on (0, 0) { pe.task @main { pe.call @gemm } }
}

//--- integer_division.mlir
// CHECK: 'arith.remsi' op cannot be in a scalar body, whose only integer division is arith.divsi
pe.program @p on 1x1 {
  %x = grid.alloc <4xi32, 1x1 at (0, 0), x [], y []> at 0
  pe.kernel @k {
    grid.map "a->a" (%x) -> (%x) on <1x1 at (0, 0), x [], y []> {
    ^bb0(%a: i32):
      %b = arith.remsi %a, %a : i32
      graph.yield %b : i32
    }
  }
}
