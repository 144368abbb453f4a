// RUN: waferloom-opt "%s" --wl-choose-layouts --grid 8x4 --mlir-print-local-scope | FileCheck "%s"

// Splitting the outputs would send every column all 512 inputs; splitting the inputs only sums 8 outputs.
// CHECK-LABEL: func @a_narrowing_product_splits_its_inputs
// CHECK: grid.placement = #grid.layout<8x4 at (0, 0), x [2], y [0]>
func.func @a_narrowing_product_splits_its_inputs(%x: tensor<16x512xf32> {graph.batch}, %w: tensor<8x512xf32>) -> tensor<16x8xf32> {
  %y = graph.product "ac,bc->ab" (%x, %w) : (tensor<16x512xf32>, tensor<8x512xf32>) -> tensor<16x8xf32>
  return %y : tensor<16x8xf32>
}

// CHECK-LABEL: func @a_widening_product_splits_its_outputs
// CHECK: grid.placement = #grid.layout<8x4 at (0, 0), x [1], y [0]>
func.func @a_widening_product_splits_its_outputs(%x: tensor<16x8xf32> {graph.batch}, %w: tensor<512x8xf32>) -> tensor<16x512xf32> {
  %y = graph.product "ac,bc->ab" (%x, %w) : (tensor<16x8xf32>, tensor<512x8xf32>) -> tensor<16x512xf32>
  return %y : tensor<16x512xf32>
}

// CHECK-LABEL: func @without_a_batch_it_stays_off_the_wafer
// CHECK-NOT: grid.placement
func.func @without_a_batch_it_stays_off_the_wafer(%w: tensor<512xf32>) -> tensor<f32> {
  %y = graph.product "a,a->." (%w, %w) : (tensor<512xf32>, tensor<512xf32>) -> tensor<f32>
  return %y : tensor<f32>
}
