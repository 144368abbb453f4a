#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/program/layout.h"

namespace waferloom {

inline constexpr std::string_view kDefaultWafer = "wse3";

/// A wafer description. docs/wafers.md explains the fields; wafers/*.yaml give each value's source.
struct Wafer {
  std::string name;
  /// Set where the timing values are mostly assumptions.
  bool unvalidated = false;
  GridSize size = {1, 1};
  double clockHz = 0;

  int64_t sramBytes = 0;
  int64_t reservedSramBytes = 0;
  int64_t codeBytesPerKernel = 0;
  int64_t codeBytesPerOp = 0;

  double hopCycles = 0;
  double rampCycles = 0;
  double cyclesPerWavelet = 0;
  int64_t colors = 0;
  int64_t routerBufferWords = 0;
  std::vector<int64_t> inputQueueWords;
  std::vector<int64_t> outputQueueWords;

  double vectorSetupCycles = 0;
  double fabricSetupCycles = 0;
  double taskSwitchCycles = 0;
  double multiplyAddsPerCycle = 0;
  double simpleOpsPerCycle = 0;
  double specialOpsPerCycle = 0;
  double halfMultiplyAddsPerCycle = 0;
  double halfSimpleOpsPerCycle = 0;
  /// Of a product of two 16-bit tensors, for which the hardware has kernels far faster than its generic instruction.
  double streamedMultiplyAddsPerCycle = 0;
  double streamedSetupCycles = 0;

  double externalCapacityBytes = 0;
  double externalLinkBytesPerSecond = 0;
  double externalMemoryBytesPerSecond = 0;
  double stepOverheadSeconds = 0;
  double pipelineStepOverheadSeconds = 0;
  /// The systems below each node of the tree that broadcasts weights and sums gradients.
  int64_t treeFanOut = 4;

  /// The largest relative error of a step's estimate against published runs, and which runs those were. Only a
  /// shipped wafer, with all its values as they are, has them.
  std::optional<double> estimateError;
  std::string calibration;

  /// What a program has for its code and buffers on each PE.
  int64_t usableSramBytes() const { return sramBytes - reservedSramBytes; }
  int64_t peCount() const { return size[kX] * size[kY]; }
  /// Of the whole wafer, in products of 16-bit or of 32-bit tensors.
  double peakMultiplyAddsPerSecond(bool isHalf) const {
    return static_cast<double>(peCount()) * clockHz * (isHalf ? streamedMultiplyAddsPerCycle : multiplyAddsPerCycle);
  }
  /// The simulated time of a step under weight streaming whose programs take `cycles`.
  double stepSeconds(double cycles) const { return cycles / clockHz + stepOverheadSeconds; }
};

/// Every number, by its key in a wafer file.
std::string describeValues(Wafer wafer);

/// A shipped wafer by its name, or a YAML file by its path.
Wafer loadWafer(std::string_view nameOrPath = kDefaultWafer);

}  // namespace waferloom
