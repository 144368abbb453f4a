#pragma once

#include <c10/core/Device.h>
#include <c10/core/ScalarType.h>

namespace waferloom::csx {

/// While it lives, products on this thread take 16-bit operands. On csx, sums, norms and losses take float32 ones; the
/// CPU follows PyTorch's own rules.
class Autocast {
 public:
  /// `type` is at::kBFloat16 or at::kHalf. Without `keepsActivationsWide`, embeddings and layer norms on csx give that
  /// type too, and a softmax keeps the type of its input. So the residual stream has 16 bits.
  Autocast(c10::Device device, at::ScalarType type, bool keepsActivationsWide = true);
  ~Autocast();
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;

 private:
  c10::DeviceType device_;
  bool wasEnabled_;
  at::ScalarType outerType_;
  bool outerKeepsActivationsWide_;
};

/// A part of registering the device.
void registerAutocastRules();

}  // namespace waferloom::csx
