// A `.kgraph` file: the kernels of one contest case, their wires, and how a placement is scored.
#pragma once

#include <filesystem>

#include "tools/contest/kernels.h"

namespace waferloom::contest {

/// Far above the contest's, and low enough that no product of sizes overflows.
inline constexpr int64_t kLargestSize = 1 << 20;

struct Node {
  int64_t number = 0;
  NodeSizes sizes;
  std::shared_ptr<const NodeModel> model;
};

struct KernelGraph {
  placer::Problem problem;
  /// One for each of its kernels. The input and the output are not placed, and so are left out.
  std::vector<Node> nodes;
  double memoryLimit = 0;
};

KernelGraph readKernelGraph(const std::filesystem::path& path);

}  // namespace waferloom::contest
