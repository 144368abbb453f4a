#pragma once

#include <llvm/ADT/DenseSet.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/BuiltinOps.h>

namespace waferloom::csx {

/// Makes the entry points of a trainer's step out of a function that has all of it: `accumulate`, up to the gradients,
/// and `update`. Without backward ops there is only `eval`. What no result needs is left out.
mlir::OwningOpRef<mlir::ModuleOp> splitAtGradients(mlir::func::FuncOp whole,
                                                   const llvm::DenseSet<mlir::Operation*>& backwardOps);

/// From the attributes of an entry point's arguments, or of its results. With `flag`, only of those that have it.
std::vector<std::string> boundaryNames(mlir::ArrayAttr attributes, llvm::StringRef flag = {});

}  // namespace waferloom::csx
