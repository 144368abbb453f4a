// Chooses the weights to keep. All tensors here are on the host, and a mask is true where a weight is kept.
#pragma once

#include <ATen/core/Tensor.h>

#include "trainer/step/sparsity.h"

namespace waferloom {

/// By `init_method`, at the level that holds once `step` updates are done. `key` seeds any random choice.
at::Tensor firstMask(const SparsityConfig& config, int64_t step, const at::Tensor& weight, uint64_t key);

/// By `algorithm`, once `step` updates are done. Only RigL needs the gradient, which is that of all weights, kept or
/// not.
at::Tensor nextMask(const SparsityConfig& config, int64_t step, const at::Tensor& weight, const at::Tensor& mask,
                    const at::Tensor& gradient, uint64_t key);

/// The share of the weights that it masks.
double levelOf(const at::Tensor& mask);

}  // namespace waferloom
