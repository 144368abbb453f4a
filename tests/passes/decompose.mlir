// RUN: waferloom-opt "%s" --wl-decompose --split-input-file --verify-diagnostics | FileCheck "%s"

// CHECK-LABEL: func @softmax_subtracts_the_maximum
// CHECK: graph.map max "ab->a"
// CHECK: arith.subf
// CHECK: math.exp %{{.*}} : f32
// CHECK: graph.map "ab->a"
// CHECK-NOT: graph.softmax
func.func @softmax_subtracts_the_maximum(%x: tensor<4x6xf32>) -> tensor<4x6xf32> {
  %y = graph.softmax %x dim 1 : tensor<4x6xf32>
  return %y : tensor<4x6xf32>
}

// CHECK-LABEL: func @terms_of_a_tied_gradient_are_added_separately
// CHECK-SAME: -> (tensor<4xf32> {graph.add, graph.name = "g"}, tensor<4xf32> {graph.add, graph.name = "g"})
// CHECK-NEXT: return %arg0, %arg1
func.func @terms_of_a_tied_gradient_are_added_separately(%a: tensor<4xf32>, %b: tensor<4xf32>)
    -> (tensor<4xf32> {graph.name = "g", graph.add}) {
  %sum = arith.addf %a, %b : tensor<4xf32>
  return %sum : tensor<4xf32>
}

// CHECK-LABEL: func @only_a_gradient_is_left_unrounded
// CHECK: %[[ROUNDED:.*]] = graph.map
// CHECK: graph.round %{{.*}} exponent 8 mantissa 7 : f32
// CHECK-NOT: graph.round
// CHECK: return %arg0, %[[ROUNDED]]
func.func @only_a_gradient_is_left_unrounded(%a: tensor<4xf32>, %b: tensor<4xf32>)
    -> (tensor<4xf32> {graph.name = "g", graph.add}, tensor<4xf32> {graph.name = "y"}) {
  %g = graph.round %a exponent 8 mantissa 7 : tensor<4xf32>
  %y = graph.round %b exponent 8 mantissa 7 : tensor<4xf32>
  return %g, %y : tensor<4xf32>, tensor<4xf32>
}

// -----

// expected-error @below {{aten::lift in module 'block.0' has no lowering to the wafer}}
module {
  func.func @an_op_without_a_lowering_is_named() -> tensor<2xf32> {
    %0 = arith.constant dense<[1.0, 2.0]> : tensor<2xf32> loc("aten::lift"("block.0"))
    return %0 : tensor<2xf32>
  }
}
