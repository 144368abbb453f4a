#pragma once

#include <ATen/core/Tensor.h>

#include <map>
#include <string>

namespace waferloom {

/// A batch, a model's outputs or a set of weights, by name.
using Tensors = std::map<std::string, at::Tensor>;
/// Figures to log, by name.
using Scalars = std::map<std::string, double>;

}  // namespace waferloom
