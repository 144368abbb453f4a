// RUN: waferloom-opt "%s" --split-input-file --verify-diagnostics

func.func @extents_disagree(%a: tensor<2x3xf32>, %b: tensor<4x5xf32>) {
  // expected-error @below {{dimension 'c' is both 3 and 4 long}}
  %0 = graph.product "ac,cb->ab" (%a, %b) : (tensor<2x3xf32>, tensor<4x5xf32>) -> tensor<2x5xf32>
  return
}

// -----

func.func @format_wider_than_float32(%a: tensor<2xf32>) {
  // expected-error @below {{needs 2 to 8 exponent bits and 1 to 22 mantissa bits}}
  %0 = graph.round %a exponent 11 mantissa 4 : tensor<2xf32>
  return
}

// -----

func.func @not_an_einsum(%a: tensor<2xf32>) {
  // expected-error @below {{needs an einsum such as}}
  %0 = graph.product "a*a" (%a, %a) : (tensor<2xf32>, tensor<2xf32>) -> tensor<f32>
  return
}

// -----

func.func @body_yields_another_type(%a: tensor<2xi32>) {
  // expected-error @below {{body must yield ('f32')}}
  %0 = graph.map "a->a" (%a) : (tensor<2xi32>) -> tensor<2xf32> {
  ^bb0(%x: i32):
    graph.yield %x : i32
  }
  return
}

// -----

func.func @indices_have_the_indexed_dimension(%i: tensor<2xi64>, %t: tensor<7x3xf32>) {
  // expected-error @below {{must index a dimension that its indices do not have}}
  %0 = graph.lookup "a,cb->ab" dim 0 (%i, %t) : (tensor<2xi64>, tensor<7x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @reshape_changes_the_count(%a: tensor<6xf32>) {
  // expected-error @below {{cannot turn 6 elements into 8}}
  %0 = graph.reshape %a : tensor<6xf32> -> tensor<2x4xf32>
  return
}

// -----

func.func @softmax_beyond_the_rank(%a: tensor<6xf32>) {
  // expected-error @below {{needs distinct dimensions below 1, but has 1}}
  %0 = graph.softmax %a dim 1 : tensor<6xf32>
  return
}
