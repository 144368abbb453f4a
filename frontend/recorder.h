#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/OwningOpRef.h>

#include <mutex>

#include "frontend/cell.h"
#include "frontend/graph.h"
#include "frontend/module_paths.h"

namespace waferloom::csx {

/// Builds one entry point from reads and writes of csx tensors.
class Recorder {
 public:
  /// Makes itself the active recorder. That is global, not per thread, because backward runs on autograd's thread.
  Recorder(mlir::MLIRContext& context, const std::string& name, const FloatFormat& half, HostInputs& hostInputs);
  ~Recorder();
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;

  /// Null outside `Graph::record`.
  static Recorder* active();

  /// Held while an op is recorded.
  std::recursive_mutex& mutex() { return mutex_; }
  graph::Builder& builder() { return builder_; }
  ModulePaths& modules() { return modules_; }

  /// A host tensor becomes a constant.
  graph::Expr read(const at::Tensor& tensor);
  /// Broadcasts, converts and rounds `value` to fit `tensor`.
  void write(const at::Tensor& tensor, const graph::Expr& value);

  graph::Expr batchArgument(const std::string& name, const at::Tensor& like);
  /// Unlike `read`, never puts the value into a kernel's code.
  graph::Expr constantArgument(const at::Tensor& hostTensor);
  graph::Expr freshRandomKey();
  void addResult(const std::string& name, const graph::Expr& value, bool add);
  void declareState(const std::string& name, const at::Tensor& tensor, const std::string& module);

  /// Adds the state that has changed as results, and gives up the function.
  mlir::func::FuncOp finish();

 private:
  graph::Expr addArgument(const std::string& name, const Shape& shape, ElementType element, bool isBatch = false);
  mlir::DictionaryAttr boundaryAttrs(const std::string& name, llvm::StringRef flag, bool hasFlag);
  /// Gives a cell that this recording has not touched its value on entry.
  void load(Cell& cell, const at::Tensor& tensor);

  std::string name_;
  int64_t number_;
  FloatFormat half_;
  HostInputs& hostInputs_;
  std::recursive_mutex mutex_;
  mlir::OwningOpRef<mlir::func::FuncOp> function_;
  graph::Builder builder_;
  ModulePaths modules_;

  std::vector<mlir::DictionaryAttr> argumentAttrs_;
  std::vector<mlir::DictionaryAttr> resultAttrs_;
  std::vector<mlir::Value> results_;
  std::map<std::string, CellPtr> changedState_;
};

}  // namespace waferloom::csx
