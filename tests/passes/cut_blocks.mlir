// RUN: waferloom-opt "%s" --wl-decompose --wl-fuse --wl-cut-blocks --grid 4x4 | FileCheck "%s"
// RUN: waferloom-opt "%s" --wl-decompose --wl-fuse --wl-cut-blocks --grid 64x64 | FileCheck "%s" --check-prefix=ROOMY

// Cut along the queries, a block has whole rows, so one loop does it. Along the keys it would take three.
// CHECK: graph.blocks {{[0-9]+}} of [[SIZE:[0-9]+]] ["join"] : tensor<2x512x8xf32>
// CHECK-NEXT: graph.take %arg0 dim 1
// CHECK-NEXT: graph.product {{.*}} -> tensor<2x[[SIZE]]x512xf32>
// CHECK-NOT: graph.blocks
// CHECK-NOT: 512x512

// ROOMY-NOT: graph.blocks
func.func @attention(%q: tensor<2x512x8xf32> {graph.name = "q", graph.batch}, %k: tensor<2x512x8xf32> {graph.name = "k", graph.batch})
    -> (tensor<2x512x8xf32> {graph.name = "o"}) {
  %scores = graph.product "abd,acd->abc" (%q, %k) : (tensor<2x512x8xf32>, tensor<2x512x8xf32>) -> tensor<2x512x512xf32>
  %weights = graph.softmax %scores dim 2 : tensor<2x512x512xf32>
  %o = graph.product "abc,acd->abd" (%weights, %k) : (tensor<2x512x512xf32>, tensor<2x512x8xf32>) -> tensor<2x512x8xf32>
  return %o : tensor<2x512x8xf32>
}
