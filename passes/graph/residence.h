// What runs on the wafer under weight streaming, and what stays beside the weights in external memory.
//
// An entry point that reads the batch runs on the wafer, but for the rounding of master weights to 16 bits. Once its
// batch is split, only the micro-batches do. Any other, such as the optimizer, stays outside altogether.
#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "ir/graph/ops.h"
#include "passes/options.h"

namespace waferloom {

bool isBatch(mlir::BlockArgument argument);
bool readsBatch(mlir::func::FuncOp function);
/// `op` may be null.
bool roundsAWeight(mlir::Operation* op);

/// Moves the iotas and the rounding of weights to the start, so that nothing has to wait for one later.
void hoistPreparations(mlir::func::FuncOp function);

/// The blocks whose kernels run on the wafer: the function's own, or those of its micro-batches.
llvm::SmallVector<mlir::Block*> bodiesOnWafer(mlir::func::FuncOp function);

/// For a tensor that a kernel of `body` reads or writes, however deep in it. A block that is taken is where its whole
/// is.
Storage storageOf(mlir::Value tensor, mlir::Block& body);

/// Whether anything reads a tensor but the terminator of its block.
bool hasReaders(mlir::Value tensor);

BufferType bufferTypeOf(mlir::Value tensor, const std::optional<Layout>& layout = std::nullopt);

/// Whether the tensors of `body`, all kept and spread evenly, would leave a good part of SRAM for copies and code.
bool fitsWithRoomToSpare(mlir::Block& body, const CompileOptions& options);

/// Follows the first dimension of the batch through a function.
class SampleDims {
 public:
  explicit SampleDims(mlir::func::FuncOp function);

  Dims ofTensor(mlir::Value tensor) const { return ofTensor_.lookup(tensor); }
  /// In the letters of its iteration space.
  Dims ofKernel(mlir::Operation* kernel, const Einsum& einsum) const;

 private:
  void follow(mlir::Block& block);

  llvm::DenseMap<mlir::Value, Dims> ofTensor_;
};

}  // namespace waferloom
