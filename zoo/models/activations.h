// Activations, by Model Zoo's names.
#pragma once

#include <ATen/core/Tensor.h>

#include "trainer/config/config.h"

namespace waferloom::zoo {

using Activation = std::function<at::Tensor(const at::Tensor&)>;

Type<std::string> activationType();
/// The activations, and the gated units such as swiglu.
Type<std::string> nonlinearityType();

bool isGated(const std::string& nonlinearity);
/// For a gated unit, that of its gate.
Activation activationNamed(const std::string& name);

}  // namespace waferloom::zoo
