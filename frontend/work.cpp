#include "frontend/work.h"

#include <llvm/ADT/ScopeExit.h>

#include "frontend/entry_points.h"
#include "frontend/pending.h"
#include "frontend/recorder.h"
#include "ir/context.h"
#include "ir/graph/ops.h"

namespace waferloom::csx {

mlir::MLIRContext& sharedContext() {
  // Never destroyed: tensors with pending ops may outlive static objects.
  static mlir::MLIRContext* const kContext = makeContext().release();
  return *kContext;
}

Work Work::trace(const std::vector<at::Tensor>& batch, const std::function<void()>& body) {
  Recorder recorder(sharedContext(), "step", Recorder::Purpose::Step, deviceOptions().half);
  const Recorder::InStep inStep(&recorder);
  for (const at::Tensor& tensor : batch) recorder.declareBatch(tensor);
  body();
  return Work(recorder);
}

Work::Work(Recorder& recorder)
    : hasBackward_(!recorder.backwardOps().empty()),
      module_(splitAtGradients(*recorder.finish(), recorder.backwardOps()).release()),
      outline_(module()),
      inputs_(std::move(recorder.hostInputs())) {
  const bool isStep = Recorder::ofStep() == &recorder || recorder.isUpdating();
  for (mlir::func::FuncOp function : module().getOps<mlir::func::FuncOp>())
    for (const std::string& name : boundaryNames(function.getResAttrsAttr()))
      if (const auto found = inputs_.cells.find(name); found != inputs_.cells.end())
        if (const CellPtr& cell = found->second; !isStep || (!cell->hostData.defined() && !cell->producer))
          cellsAtStake_.push_back(cell);
}

Work::~Work() { module_->erase(); }

mlir::ModuleOp Work::module() const { return mlir::cast<mlir::ModuleOp>(module_); }

bool Work::readsBatch() const {
  return llvm::any_of(module().getOps<mlir::func::FuncOp>(), [](mlir::func::FuncOp function) {
    return !boundaryNames(function.getArgAttrsAttr(), graph::kBatchAttr).empty();
  });
}

std::string Work::precision() const {
  std::string name = "float32";
  module().walk([&](graph::RoundOp rounding) {
    name = rounding.format() == kBfloat16 ? "bfloat16" : "float16";
    if (rounding.format() == kCbfloat16) name = "cbfloat16";
  });
  return name;
}

void Work::run(SimulatedWafer& wafer) const {
  ExternalMemory& memory = wafer.memory();
  // So that an executable that waits for its next use holds no tensor.
  const auto letGo = llvm::make_scope_exit([&] { memory.discard(""); });
  memory.discard("");
  for (mlir::func::FuncOp function : module().getOps<mlir::func::FuncOp>()) {
    inputs_.shareWith(memory, module(), function.getName().str());
    for (const std::string& name : boundaryNames(function.getResAttrsAttr(), graph::kAddAttr))
      if (const auto cell = inputs_.cells.find(name); cell != inputs_.cells.end())
        std::memset(cell->second->hostData.data_ptr(), 0, cell->second->hostData.nbytes());
    wafer.run(function.getName().str());
  }
}

void Work::abandon() const {
  for (const CellPtr& cell : cellsAtStake_) cell->holds = Cell::Holds::LostValue;
}

SimulatedWafer& LoadedGraphs::find(const Work& work, const std::function<std::unique_ptr<SimulatedWafer>()>& load) {
  const auto found = std::ranges::find(latestFirst_, work.outline(), &decltype(latestFirst_)::value_type::first);
  if (found != latestFirst_.end()) {
    latestFirst_.splice(latestFirst_.begin(), latestFirst_, found);
  } else {
    latestFirst_.emplace_front(work.outline(), load());
    if (latestFirst_.size() > kMost) latestFirst_.pop_back();
  }
  return *latestFirst_.front().second;
}

}  // namespace waferloom::csx
