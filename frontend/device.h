#pragma once

#include <c10/core/Device.h>

#include <functional>
#include <string>

#include "frontend/lowerings/types.h"
#include "support/error.h"

namespace waferloom::csx {

/// PyTorch's `csx` device. Ops on its tensors are recorded, never computed by the host: within a step as a part of that
/// (frontend/graph.h, frontend/work.h), and outside any step until a value is read (frontend/pending.h).
///
/// The first call registers the device, and must come before the process's first `backward()` on any device.
c10::Device device();

/// How the device reaches a language other than C++ from which it is used.
struct Caller {
  /// "model.py:12", or nothing.
  std::function<std::string()> sourceLine = [] { return ""; };
  /// May throw an op's error in a form that keeps its status on the way through PyTorch.
  std::function<void(const Error&)> raise = [](const Error& /*error*/) {};
};
Caller& caller();

}  // namespace waferloom::csx
