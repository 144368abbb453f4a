// What work inside one PE takes, in simulated cycles. The cycle engine and the cost model both read it here.
#pragma once

#include "ir/program/pe_program.h"
#include "ir/program/wafer.h"

namespace waferloom {

inline constexpr int64_t kWaveletBytes = 4;

/// The datapath's time for each element of a vector instruction.
double elementCycles(const Wafer& wafer, pe::Opcode opcode, pe::Scalar scalar = pe::Scalar::F32);

/// The datapath's time for each point of a kernel's iteration space, without any set-up.
double pointCycles(const Wafer& wafer, const Computation& work);

/// A kernel call is the vector instructions that cover `points` of its iteration space, one for each op along the
/// longest side of `tile`. `tile` is ordered as `Layout::tileExtents`.
double callCycles(const Wafer& wafer, const Computation& work, const Layout& placement, Shape tile, int64_t points);

/// For external memory to read or write this much.
double externalCycles(const Wafer& wafer, int64_t bytes);

/// Beside external memory, a kernel is bound by the bytes that it reads and writes.
double offWaferCycles(const Wafer& wafer, const Program& program, const Kernel& kernel, int64_t slice);

/// External memory and the links to it are shared evenly among the ports of a program's columns.
double portCyclesPerWavelet(const Wafer& wafer, int64_t ports);

/// For so many bytes to pass through all those ports, in one direction.
double linkCycles(const Wafer& wafer, int64_t ports, double bytes);

}  // namespace waferloom
