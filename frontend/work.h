// A recording that is run once, on the tensors that it was made from. Python's own training loops trace every step like
// this, and compile only a graph that they have not seen.
#pragma once

#include <functional>
#include <list>
#include <memory>

#include "frontend/graph.h"
#include "runtime/simulated_wafer.h"

namespace waferloom::csx {

class Work {
 public:
  /// Runs `body`, and records all its csx ops, backward ones too.
  static Work trace(const std::vector<at::Tensor>& batch, const std::function<void()>& body);
  /// Finishes the recorder.
  explicit Work(Recorder& recorder);
  ~Work();
  Work(const Work&) = delete;
  Work& operator=(const Work&) = delete;

  mlir::ModuleOp module() const;
  const Outline& outline() const { return outline_; }
  bool hasBackward() const { return hasBackward_; }
  bool readsBatch() const;
  /// The name of its 16-bit format, or "float32".
  std::string precision() const;

  /// `wafer` has the executable of a graph with this outline.
  void run(SimulatedWafer& wafer) const;
  /// For work that has failed. Its results have no value; but a step of training, which changes the weights last,
  /// counts as not taken, and leaves those as they were.
  void abandon() const;

 private:
  bool hasBackward_;
  mlir::Operation* module_;
  Outline outline_;
  HostInputs inputs_;
  std::vector<CellPtr> cellsAtStake_;
};

/// The executables that were used last, each loaded on a wafer of its own.
class LoadedGraphs {
 public:
  /// Calls `load` unless it has a graph like that of the work.
  SimulatedWafer& find(const Work& work, const std::function<std::unique_ptr<SimulatedWafer>()>& load);

 private:
  static constexpr size_t kMost = 64;
  std::list<std::pair<Outline, std::unique_ptr<SimulatedWafer>>> latestFirst_;
};

/// The context of all such recordings, so that their outlines can be compared.
mlir::MLIRContext& sharedContext();

}  // namespace waferloom::csx
