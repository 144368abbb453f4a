#pragma once

#include <c10/core/Device.h>
#include <c10/core/ScalarType.h>

namespace waferloom::csx {

/// While it lives, products on this thread take 16-bit operands. On csx, sums, norms and losses take float32 ones; the
/// CPU follows PyTorch's own rules.
class Autocast {
 public:
  /// `type` is at::kBFloat16 or at::kHalf. Without `widensSoftmax`, a softmax on csx keeps the type of its input.
  Autocast(c10::Device device, at::ScalarType type, bool widensSoftmax = true);
  ~Autocast();
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;

 private:
  c10::DeviceType device_;
  bool wasEnabled_;
  at::ScalarType outerType_;
  bool outerWidensSoftmax_;
};

/// A part of registering the device.
void registerAutocastRules();

}  // namespace waferloom::csx
