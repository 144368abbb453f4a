#pragma once

#include <c10/core/Device.h>
#include <c10/core/ScalarType.h>

namespace waferloom::csx {

/// PyTorch's `csx` device. Its tensors have shapes but no data: ops on them are recorded (see `Graph`), never computed.
///
/// The first call registers the device, and must come before the process's first `backward()` on any device.
c10::Device device();

/// A 16-bit tensor's values are rounded whenever it is written, but take a 32-bit word each.
inline at::ScalarType storedType(at::ScalarType type) {
  return type == at::kBFloat16 || type == at::kHalf ? at::kFloat : type;
}

}  // namespace waferloom::csx
