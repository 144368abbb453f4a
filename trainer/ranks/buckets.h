#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>

#include "support/peers.h"

namespace waferloom {

/// Merges tensors over the ranks in buckets, several of which are under way at once. Small tensors are copied into one
/// bucket, to share its latency. A large one is cut into buckets, and merged where it lies.
void mergeInBuckets(c10d::Backend& group, std::span<const Contribution> contributions);

}  // namespace waferloom
