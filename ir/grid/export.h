// From the grid dialect to plain data.
#pragma once

#include <mlir/IR/BuiltinOps.h>

#include "ir/grid/ops.h"

namespace waferloom::grid {

struct ExportedProgram {
  Program program;
  /// In the order of `Origin::index`.
  std::vector<mlir::Operation*> ops;

  mlir::Operation* opAt(const Origin& origin) const { return ops.at(origin.index); }
};

/// Printing the routines is most of the work of exporting, and only those who run or count them need it.
enum class Routines : unsigned char { WithSource, SignaturesOnly };

/// Checks what the functions below rely on. It is the first step of a program's verifier.
mlir::LogicalResult verifyExportable(ProgramOp program);
mlir::LogicalResult verifyExportableOp(mlir::Operation* op);

ExportedProgram exportProgram(ProgramOp program, Routines routines = Routines::WithSource);
/// As the body of a program without a name.
ExportedProgram exportOps(llvm::ArrayRef<mlir::Operation*> ops);
Executable exportExecutable(mlir::ModuleOp module);

/// A kernel op's work and placement. Its buffers and routine are left for the caller to number.
Kernel describeKernel(mlir::Operation* kernel);

}  // namespace waferloom::grid
