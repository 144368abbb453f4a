// Replaces each grid program by a pe program; passes/pe/lowering.h does the work.
//
// Needs:  the addresses from wl-plan-sram.
// Leaves: pe programs that pass wl-verify-pe.
#include "ir/grid/export.h"
#include "ir/pe/convert.h"
#include "ir/program/pe_verify.h"
#include "passes/passes.h"
#include "passes/pe/lowering.h"

namespace waferloom {

void lowerToPe(mlir::ModuleOp module, const CompileOptions& options) {
  for (grid::ProgramOp op : llvm::make_early_inc_range(module.getOps<grid::ProgramOp>())) {
    const pe::Program lowered = pe::lower(grid::exportProgram(op).program, options.wafer);
    pe::verify(lowered, options.wafer);
    mlir::OpBuilder builder(op);
    pe::importProgram(builder, lowered);
    op.erase();
  }
}

void verifyPe(mlir::ModuleOp module, const CompileOptions& options) {
  for (const pe::ProgramOp op : module.getOps<pe::ProgramOp>()) pe::verify(pe::exportProgram(op), options.wafer);
}

}  // namespace waferloom
