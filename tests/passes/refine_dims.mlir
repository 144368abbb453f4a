// RUN: waferloom-opt "%s" --wl-refine-dims | FileCheck "%s"

// The heads reach back through the product into the weight, and the batch forward into its result.
// CHECK-LABEL: func @heads
// CHECK-SAME: (%arg0: tensor<5x13x30xf32>, %arg1: tensor<3x10x30xf32>) -> tensor<5x13x3x10xf32>
// CHECK-NEXT: graph.product "abe,cde->abcd" (%arg0, %arg1)
// CHECK-NEXT: return
func.func @heads(%x: tensor<5x13x30xf32>, %w: tensor<30x30xf32>) -> tensor<5x1x13x3x10xf32> {
  %tokens = graph.reshape %x : tensor<5x13x30xf32> -> tensor<65x30xf32>
  %y = graph.product "ac,bc->ab" (%tokens, %w) : (tensor<65x30xf32>, tensor<30x30xf32>) -> tensor<65x30xf32>
  %heads = graph.reshape %y : tensor<65x30xf32> -> tensor<5x1x13x3x10xf32>
  return %heads : tensor<5x1x13x3x10xf32>
}

// CHECK-LABEL: func @regrouping_uses_common_factors
// CHECK-SAME: (%arg0: tensor<2x2x3xf32>) -> tensor<2x2x3xf32>
func.func @regrouping_uses_common_factors(%x: tensor<2x6xf32>) -> tensor<4x3xf32> {
  %y = graph.reshape %x : tensor<2x6xf32> -> tensor<4x3xf32>
  return %y : tensor<4x3xf32>
}

// 4x6 and 6x4 have no common factors, so one lookup joins the dimensions and another splits them.
// CHECK-LABEL: func @crossing_reshape
// CHECK: graph.lookup "ab,ab->c" dim 2 {{.*}} -> tensor<24xf32>
// CHECK: graph.lookup "ab,c->ab" dim 2 {{.*}} -> tensor<6x4xf32>
// CHECK-NOT: graph.reshape
func.func @crossing_reshape(%x: tensor<4x6xf32>) -> tensor<6x4xf32> {
  %y = graph.reshape %x : tensor<4x6xf32> -> tensor<6x4xf32>
  return %y : tensor<6x4xf32>
}
