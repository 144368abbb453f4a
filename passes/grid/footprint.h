// What a placed kernel, or a loop over blocks, takes in SRAM and in time, judged before its movements exist.
#pragma once

#include "ir/graph/ops.h"
#include "passes/options.h"

namespace waferloom {

class Footprints {
 public:
  /// `body` is on the wafer, and holds all that is asked about.
  Footprints(mlir::Block& body, const CompileOptions& options) : body_(body), options_(options) {}

  /// On the fullest PE, between its writer and its last reader. 0 for what does not rest in SRAM.
  int64_t restingBytes(mlir::Value tensor);
  /// The tensors in SRAM that an op reads, each once. For blocks, those from outside.
  llvm::SmallVector<mlir::Value> inputsOf(mlir::Operation* op);

  struct Work {
    /// Beyond the op's inputs and results.
    int64_t scratchBytes = 0;
    double cycles = 0;
  };
  Work workOf(mlir::Operation* op);

 private:
  const BufferType& restingType(mlir::Value tensor);
  Work workOfKernel(graph::StructuredOp kernel);
  Work workOfBlock(mlir::Block& block);

  mlir::Block& body_;
  const CompileOptions& options_;
  llvm::DenseMap<mlir::Value, BufferType> restingTypes_;
};

}  // namespace waferloom
