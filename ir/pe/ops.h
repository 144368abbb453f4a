#pragma once

#include "ir/grid/ops.h"
#include "ir/pe/pe_dialect.h.inc"
#include "ir/program/pe_program.h"

#define GET_ATTRDEF_CLASSES
#include "ir/pe/pe_attributes.h.inc"
#define GET_OP_CLASSES
#include "ir/pe/pe_ops.h.inc"

namespace waferloom::pe {

/// Absent if `op` is no vector instruction.
std::optional<Opcode> opcodeOf(mlir::Operation* op);

/// A vector instruction's operands, with the op's buffers written in place.
mlir::ParseResult parseVector(mlir::OpAsmParser& parser,
                              llvm::SmallVectorImpl<mlir::OpAsmParser::UnresolvedOperand>& buffers,
                              llvm::SmallVectorImpl<mlir::Type>& types, VectorAttr& attribute);
void printVector(mlir::OpAsmPrinter& printer, mlir::Operation* op, mlir::OperandRange buffers, mlir::TypeRange types,
                 VectorAttr attribute);

}  // namespace waferloom::pe
