// RUN: waferloom-opt "%s" --wl-decompose --wl-refine-dims --wl-fuse | FileCheck "%s"

// CHECK-LABEL: func @a_linear_layer_is_two_kernels
// CHECK-NEXT: %[[PRODUCT:.*]] = graph.product "ac,bc->ab" (%arg0, %arg1)
// CHECK-NEXT: graph.map "{{.*}}->ab"
// CHECK: arith.addf
// CHECK-NEXT: math.tanh
// CHECK-NOT: graph.map
func.func @a_linear_layer_is_two_kernels(%x: tensor<4x6xf32>, %w: tensor<8x6xf32>, %b: tensor<8xf32>) -> tensor<4x8xf32> {
  %wt = graph.broadcast %w [1, 0] : tensor<8x6xf32> -> tensor<6x8xf32>
  %p = graph.product "ac,cb->ab" (%x, %wt) : (tensor<4x6xf32>, tensor<6x8xf32>) -> tensor<4x8xf32>
  %bias = graph.broadcast %b [1] : tensor<8xf32> -> tensor<4x8xf32>
  %sum = arith.addf %p, %bias : tensor<4x8xf32>
  %y = math.tanh %sum : tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// The exponentials and their sum share a kernel, but the division must wait for that sum.
// CHECK-LABEL: func @a_finished_reduction_ends_a_kernel
// CHECK: graph.map "ab->a,ab" (%arg0)
// CHECK: math.exp
// CHECK: graph.map
// CHECK: arith.divf
// CHECK-NOT: graph.map
func.func @a_finished_reduction_ends_a_kernel(%x: tensor<4x6xf32>) -> tensor<4x6xf32> {
  %e = math.exp %x : tensor<4x6xf32>
  %total = graph.reduce %e [1] : tensor<4x6xf32> -> tensor<4xf32>
  %totals = graph.broadcast %total [0] : tensor<4xf32> -> tensor<4x6xf32>
  %y = arith.divf %e, %totals : tensor<4x6xf32>
  return %y : tensor<4x6xf32>
}

// CHECK-LABEL: func @a_product_writes_its_transposed_result
// CHECK-NEXT: graph.product "ac,cb->ba"
// CHECK-NEXT: return
func.func @a_product_writes_its_transposed_result(%x: tensor<4x6xf32>, %w: tensor<6x8xf32>) -> tensor<8x4xf32> {
  %p = graph.product "ac,cb->ab" (%x, %w) : (tensor<4x6xf32>, tensor<6x8xf32>) -> tensor<4x8xf32>
  %t = graph.broadcast %p [1, 0] : tensor<4x8xf32> -> tensor<8x4xf32>
  return %t : tensor<8x4xf32>
}

// Stored, the table would have to be copied to every PE that holds a head.
// CHECK-LABEL: func @a_large_table_of_small_ones_is_made_again_by_each_user
// CHECK-NEXT: graph.map "{{.*}}" ({{.*}}%arg0
// CHECK: math.cos
// CHECK: graph.product
// CHECK-NEXT: graph.map "{{.*}}" ({{.*}}%arg0
// CHECK: math.cos
// CHECK-NOT: graph.map
func.func @a_large_table_of_small_ones_is_made_again_by_each_user(
    %positions: tensor<512xf32>, %rates: tensor<128xf32>, %x: tensor<512x128xf32>, %w: tensor<128x128xf32>) -> tensor<512x128xf32> {
  %rows = graph.broadcast %positions [0] : tensor<512xf32> -> tensor<512x128xf32>
  %columns = graph.broadcast %rates [1] : tensor<128xf32> -> tensor<512x128xf32>
  %angles = arith.mulf %rows, %columns : tensor<512x128xf32>
  %table = math.cos %angles : tensor<512x128xf32>
  %turned = arith.mulf %x, %table : tensor<512x128xf32>
  %p = graph.product "ac,cb->ab" (%turned, %w) : (tensor<512x128xf32>, tensor<128x128xf32>) -> tensor<512x128xf32>
  %y = arith.mulf %p, %table : tensor<512x128xf32>
  return %y : tensor<512x128xf32>
}
