#pragma once

#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/MapVector.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/OwningOpRef.h>

#include <mutex>

#include "frontend/graph.h"
#include "frontend/lowerings/call.h"
#include "frontend/module_paths.h"
#include "frontend/views.h"

namespace waferloom::csx {

/// Held while an op is recorded or a value read. It is global, because backward runs on autograd's thread.
std::recursive_mutex& deviceMutex();

/// Builds one function from reads and writes of csx tensors. A tensor from before the recording becomes an argument.
class Recorder final : public Tape, public std::enable_shared_from_this<Recorder> {
 public:
  enum class Purpose : unsigned char {
    /// An entry point that will run many times. It stores only what was there before, and what it is told to keep.
    EntryPoint,
    /// One call of a step, which stores every tensor that is still alive at its end.
    Step,
    /// Likewise, for the ops outside any step.
    Pending,
  };

  /// While it lives, ops go to this recorder, or with null to what is pending.
  class InStep {
   public:
    explicit InStep(Recorder* recorder);
    ~InStep();
    InStep(const InStep&) = delete;
    InStep& operator=(const InStep&) = delete;

   private:
    Recorder* outer_;
  };

  Recorder(mlir::MLIRContext& context, const std::string& name, Purpose purpose, const FloatFormat& half);

  /// Null outside a traced step.
  static Recorder* ofStep();

  graph::Builder& builder() override { return builder_; }
  graph::Expr read(const at::Tensor& tensor) override;
  void write(const at::Tensor& tensor, const graph::Expr& value) override;
  graph::Expr narrowed(const graph::Expr& value, at::ScalarType type) const override;
  graph::Expr number(double value) override;
  bool takesNumbersAsInputs() const override { return purpose_ == Purpose::Pending || isUpdating_; }
  graph::Expr freshRandomKey() override;

  /// Runs `record`, which adds the ops of one call.
  void addCall(const Origin& origin, llvm::function_ref<void()> record);
  ModulePaths& modules() { return modules_; }
  /// What follows is an optimizer's work: it reads no batch, and its numbers change from step to step.
  void beginUpdate() { isUpdating_ = true; }
  bool isUpdating() const { return isUpdating_; }
  bool hasTouched(const CellPtr& cell) const { return uses_.contains(cell.get()); }

  graph::Expr batchArgument(const std::string& name, const at::Tensor& like);
  void declareBatch(const at::Tensor& tensor);
  /// Unlike `read`, never puts the value into a kernel's code.
  graph::Expr constantArgument(const at::Tensor& hostTensor);
  void addResult(const std::string& name, const graph::Expr& value, bool add);
  void declareState(const std::string& name, const at::Tensor& tensor, const std::string& module);

  /// Adds the tensors that are to be stored as results, and gives up the function.
  mlir::OwningOpRef<mlir::func::FuncOp> finish();
  HostInputs& hostInputs() { return hostInputs_; }
  const llvm::DenseSet<mlir::Operation*>& backwardOps() const { return backwardOps_; }

 private:
  /// A cell in this recording.
  struct Use {
    /// It also keeps a later cell from getting the same address.
    std::weak_ptr<Cell> cell;
    /// In external memory, once it is needed there.
    std::string name;
    mlir::Value value;
    Geometry geometry;
    bool isWritten = false;
  };

  Use& useOf(const at::Tensor& tensor);
  const std::string& nameOf(Use& use);
  /// Gives a cell that has no value in this recording its value on entry.
  void load(Use& use, bool isBatch);
  /// As `constantArgument`, for a tensor in its stored type that nothing else holds.
  graph::Expr ownedArgument(const at::Tensor& stored);
  graph::Expr addArgument(const std::string& name, const Shape& shape, ElementType element, bool isBatch = false);
  mlir::DictionaryAttr boundaryAttrs(const std::string& name, llvm::StringRef flag, bool hasFlag);

  std::string name_;
  Purpose purpose_;
  FloatFormat half_;
  HostInputs hostInputs_;
  mlir::OwningOpRef<mlir::func::FuncOp> function_;
  graph::Builder builder_;
  ModulePaths modules_;
  bool isUpdating_ = false;

  llvm::MapVector<const Cell*, Use> uses_;
  std::map<uint64_t, mlir::Value> randomKeys_;
  llvm::DenseSet<mlir::Operation*> backwardOps_;
  std::vector<mlir::DictionaryAttr> argumentAttrs_;
  std::vector<mlir::DictionaryAttr> resultAttrs_;
  std::vector<mlir::Value> results_;
};

}  // namespace waferloom::csx
