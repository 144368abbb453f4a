#pragma once

#include <ATen/core/Tensor.h>

namespace waferloom::csx {

/// Float32 numbers in (0, 1) that depend only on `key` and their position, and so are the same on the CPU and on csx.
at::Tensor uniform(at::IntArrayRef sizes, c10::Device device, uint64_t key);

}  // namespace waferloom::csx
