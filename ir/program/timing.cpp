#include "ir/program/timing.h"

#include <algorithm>

namespace waferloom {
namespace {

/// Split dimensions count as one only as far back, from the last, as each operand has all of them or none.
int64_t contiguousExtent(const Einsum& einsum, const Shape& extents, const Dims& split) {
  int64_t extent = 1;
  for (auto dim = split.rbegin(); dim != split.rend(); extent *= extents[*dim++]) {
    const auto differs = [&](const Dims& operand) {
      return contains(operand, *dim) != contains(operand, split.back());
    };
    if (std::ranges::any_of(einsum.inputs, differs) || std::ranges::any_of(einsum.outputs, differs)) break;
  }
  return extent;
}

int simpleOpsOf(const Computation& work) {
  int combinations = 0;
  for (size_t output = 0; output < work.einsum.outputs.size(); ++output) combinations += work.einsum.combines(output);
  return std::max(1, work.ops.simple + combinations);
}

}  // namespace

double pointCycles(const Wafer& wafer, const Computation& work) {
  if (work.kind == KernelKind::Product)
    return work.density / (work.isHalf ? wafer.streamedMultiplyAddsPerCycle : wafer.multiplyAddsPerCycle);
  return simpleOpsOf(work) / wafer.simpleOpsPerCycle + work.ops.special / wafer.specialOpsPerCycle;
}

double elementCycles(const Wafer& wafer, pe::Opcode opcode, pe::Scalar scalar) {
  const bool multiplies = opcode == pe::Opcode::MultiplyAdd;
  if (byteSize(scalar) == kWaveletBytes) return 1 / (multiplies ? wafer.multiplyAddsPerCycle : wafer.simpleOpsPerCycle);
  return 1 / (multiplies ? wafer.halfMultiplyAddsPerCycle : wafer.halfSimpleOpsPerCycle);
}

double callCycles(const Wafer& wafer, const Computation& work, const Layout& placement, Shape tile, int64_t points) {
  if (points == 0) return 0;
  auto visited = static_cast<double>(points);
  if (work.kind == KernelKind::Lookup) {
    // Each index visits one entry of the indexed dimension, and at worst all of them fall on this PE.
    Shape entries = work.extents;
    entries[work.indexedDim] = 1;
    const Shape fullest = placement.tileExtents(work.extents);
    const Shape visitedOfFullest = placement.tileExtents(entries);
    visited *= static_cast<double>(elementCount(visitedOfFullest)) / static_cast<double>(elementCount(fullest));
    std::ranges::transform(tile, visitedOfFullest, tile.begin(), std::ranges::min);
  }
  for (const int axis : kAxes)
    tile[axis] = std::min(tile[axis], contiguousExtent(work.einsum, work.extents, placement.axes[axis].dims));
  const double vectors = visited / static_cast<double>(std::ranges::max(tile));
  if (work.kind == KernelKind::Product) {
    const double setup = work.isHalf ? wafer.streamedSetupCycles : wafer.vectorSetupCycles;
    return vectors * setup * work.density + visited * pointCycles(wafer, work);
  }
  return vectors * wafer.vectorSetupCycles * (simpleOpsOf(work) + work.ops.special) +
         visited * pointCycles(wafer, work);
}

double externalCycles(const Wafer& wafer, int64_t bytes) {
  return static_cast<double>(bytes) / wafer.externalMemoryBytesPerSecond * wafer.clockHz;
}

double offWaferCycles(const Wafer& wafer, const Program& program, const Kernel& kernel, int64_t slice) {
  const Shape extents = kernel.extentsOfSlice(slice);
  const std::vector<BufferId> operands = kernel.operands();
  const std::vector<Dims> subscripts = kernel.computation.einsum.subscripts();
  int64_t bytes = 0;
  for (size_t i = 0; i < operands.size(); ++i)
    if (const Buffer& buffer = program.buffers[operands[i]]; buffer.storage != Storage::Iota)
      bytes += elementCount(extentsOf(extents, subscripts[i])) * buffer.type.elementBytes();
  return externalCycles(wafer, bytes);
}

double portCyclesPerWavelet(const Wafer& wafer, int64_t ports) {
  const double shared = static_cast<double>(ports * kWaveletBytes) / wafer.externalLinkBytesPerSecond * wafer.clockHz;
  return std::max({wafer.cyclesPerWavelet, shared, externalCycles(wafer, ports * kWaveletBytes)});
}

double linkCycles(const Wafer& wafer, int64_t ports, double bytes) {
  return bytes / static_cast<double>(ports * kWaveletBytes) * portCyclesPerWavelet(wafer, ports);
}

}  // namespace waferloom
