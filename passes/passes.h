// The passes from graph to pe, in order. Each source file opens with what its pass needs and leaves.
// A pass that meets a program it cannot compile throws `Error`.
#pragma once

#include <mlir/IR/BuiltinOps.h>

#include "passes/options.h"

namespace waferloom {

void decompose(mlir::ModuleOp module, const CompileOptions& options);
void refineDims(mlir::ModuleOp module, const CompileOptions& options);
void fuse(mlir::ModuleOp module, const CompileOptions& options);
void skipZeros(mlir::ModuleOp module, const CompileOptions& options);
void splitBatch(mlir::ModuleOp module, const CompileOptions& options);
void cutBlocks(mlir::ModuleOp module, const CompileOptions& options);
void chooseLayouts(mlir::ModuleOp module, const CompileOptions& options);
void saveSram(mlir::ModuleOp module, const CompileOptions& options);
void cutStages(mlir::ModuleOp module, const CompileOptions& options);
void placeStages(mlir::ModuleOp module, const CompileOptions& options);
void insertCollectives(mlir::ModuleOp module, const CompileOptions& options);
void keepWeights(mlir::ModuleOp module, const CompileOptions& options);
void routeStages(mlir::ModuleOp module, const CompileOptions& options);
void streamWeights(mlir::ModuleOp module, const CompileOptions& options);
void planSram(mlir::ModuleOp module, const CompileOptions& options);
void lowerToPe(mlir::ModuleOp module, const CompileOptions& options);
void verifyPe(mlir::ModuleOp module, const CompileOptions& options);

}  // namespace waferloom
