// Tracing: running ordinary libtorch code once on csx tensors, to record it as a graph module.
#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "frontend/cell.h"
#include "frontend/outline.h"
#include "simulator/external_memory.h"
#include "support/float_format.h"

namespace mlir {
class MLIRContext;
class ModuleOp;
class Operation;
}  // namespace mlir

namespace waferloom::csx {

/// What the traced code says about the boundary of its entry point. Names are those of tensors in external memory.
class EntryPoint {
 public:
  explicit EntryPoint(Recorder& recorder) : recorder_(recorder) {}

  /// A part of the batch, with the shape and type of `like`.
  at::Tensor input(const std::string& name, const at::Tensor& like);
  void output(const std::string& name, const at::Tensor& tensor);
  /// Adds `tensor` to what is stored under `name`.
  void addTo(const std::string& name, const at::Tensor& tensor);

  /// Makes a contiguous tensor state. From now on every entry point, of any graph, reads it from `name` and stores
  /// its changes there. Ops that read it are attributed to `module`.
  void keep(const std::string& name, const at::Tensor& tensor, const std::string& module = "");

 private:
  Recorder& recorder_;
};

/// The name under which `tensor` is kept, or nothing. `set_data` gives it other storage, which no entry point stores.
std::string stateNameOf(const at::Tensor& tensor);

/// What must be put into external memory for a graph's entry points to run, apart from the batch.
struct HostInputs {
  /// Host tensors that the traced code used.
  std::map<std::string, at::Tensor> constants;
  /// The csx tensors that outlast a run.
  std::map<std::string, CellPtr> cells;
  /// For each entry point, one int64 for each of its random ops. Fresh keys give fresh numbers.
  std::map<std::string, std::vector<std::string>> randomKeys;

  /// Puts the bytes of those constants and cells into `memory` that one entry point reads or writes.
  void shareWith(ExternalMemory& memory, mlir::ModuleOp module, const std::string& entryPoint) const;
};

class Graph {
 public:
  /// PyTorch has no cbfloat16, so tensors labelled at::kHalf carry it, if `half` says so.
  explicit Graph(const FloatFormat& half = kFloat16);
  ~Graph();
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  /// Runs `body` once and adds all its csx ops, backward ones too, as an entry point. One recording runs at a time.
  void record(const std::string& name, const std::function<void(EntryPoint&)>& body);
  /// Likewise, but the entry point is only outlined, with the values of its host tensors, to be compared with others.
  Outline outline(const std::string& name, const std::function<void(EntryPoint&)>& body);

  mlir::ModuleOp module() const;
  const HostInputs& hostInputs() const { return hostInputs_; }

 private:
  std::unique_ptr<mlir::MLIRContext> context_;
  mlir::Operation* module_;
  FloatFormat half_;
  HostInputs hostInputs_;
};

}  // namespace waferloom::csx
