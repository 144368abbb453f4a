#pragma once

#include <ATen/core/Tensor.h>

#include <map>
#include <string>

namespace waferloom {

/// A batch, a model's outputs or a set of weights, by name.
using Tensors = std::map<std::string, at::Tensor>;

}  // namespace waferloom
