#pragma once

#include <c10/core/Device.h>

namespace waferloom::csx {

/// PyTorch's `csx` device. Its tensors have shapes but no data: ops on them are recorded (see `Graph`), never computed.
///
/// The first call registers the device, and must come before the process's first `backward()` on any device.
c10::Device device();

}  // namespace waferloom::csx
