// Between the pe dialect and plain data.
#pragma once

#include "ir/pe/ops.h"

namespace waferloom::pe {

/// Of a verified op.
Program exportProgram(ProgramOp op);

/// Creates the op where `builder` stands.
ProgramOp importProgram(mlir::OpBuilder& builder, const Program& program);

}  // namespace waferloom::pe
