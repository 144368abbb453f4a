#pragma once

#include "ir/program/wafer.h"

namespace waferloom {

/// The SRAM that the code of one kernel takes in each PE that runs it.
inline int64_t kernelCodeBytes(const Wafer& wafer, int64_t opCount) {
  return wafer.codeBytesPerKernel + opCount * wafer.codeBytesPerOp;
}

}  // namespace waferloom
