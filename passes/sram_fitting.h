// Compiles one micro-batch size to the end, under the SRAM settings that make it fit and run fastest.
#pragma once

#include <mlir/IR/BuiltinOps.h>

#include <limits>

#include "passes/grid/sram_overflow.h"
#include "passes/options.h"

namespace waferloom {

/// One micro-batch size, placed.
struct Attempt {
  CompileOptions options;
  Executable executable;
  std::optional<SramOverflow> overflow;
  double cycles = std::numeric_limits<double>::infinity();
  /// Whether it spills activations, and loses a good part of its time to the link.
  bool waitsForSpills = false;
  double computeCycles = 0;
  double forwardCycles = 0;
};

/// Faster, or where neither fits, nearer to fitting.
bool isBetter(const Attempt& attempt, const Attempt& other);

/// Takes smaller blocks and slices until the program fits.
Attempt fitToSram(mlir::ModuleOp graph, CompileOptions options);

/// While the program waits for spills: makes them dearer, or else cheaper, and then takes smaller blocks to gain room.
void refineSpills(Attempt& best, mlir::ModuleOp graph);

}  // namespace waferloom
