#include "passes/pipeline/stage_graph.h"

#include "ir/grid/ops.h"
#include "ir/program/phases.h"
#include "passes/graph/maps.h"
#include "passes/graph/residence.h"
#include "passes/pipeline/schedule.h"

namespace waferloom {
namespace {

int stageOf(mlir::Operation* kernel) {
  const auto stage = mlir::dyn_cast_if_present<mlir::IntegerAttr>(kernel->getDiscardableAttr(grid::kStageAttr));
  if (!stage || stage.getInt() < 0 || !grid::phaseOf(kernel)) refuse(kernel, "is in no stage; run wl-cut-stages first");
  return static_cast<int>(stage.getInt());
}

/// A tensor's stay in one stage.
struct Stay {
  int stage = 0;
  Phase written;
  /// The other phases that need it there.
  std::vector<Phase> readers;
};

/// As wl-insert-collectives passes it on: just in time, from the stage that got it last.
std::vector<Stay> staysOf(mlir::Value tensor) {
  std::map<Phase, int> readers;
  bool isResult = false;
  for (mlir::Operation* user : tensor.getUsers())
    if (user->hasTrait<mlir::OpTrait::IsTerminator>()) {
      isResult = true;
    } else {
      readers.emplace(grid::phaseOf(user).value(), stageOf(user));
    }
  std::vector<Stay> stays;
  if (auto writer = tensor.getDefiningOp<graph::StructuredOp>()) {
    Stay& home = stays.emplace_back(stageOf(writer), grid::phaseOf(writer).value());
    if (isResult) home.readers.push_back({home.written.lag, kFirstTransferTurn});
  }
  for (const auto& [phase, stage] : readers) {
    auto stay = std::ranges::find(stays, stage, &Stay::stage);
    if (stay == stays.end()) {
      const Phase transfer = {phase.lag - 1, kFirstTransferTurn};
      if (!stays.empty()) stays.back().readers.push_back(transfer);
      stay = stays.insert(stays.end(), {stage, transfer});
    }
    if (phase != stay->written) stay->readers.push_back(phase);
  }
  return stays;
}

class StageGraphBuilder {
 public:
  StageGraphBuilder(mlir::Block& body, StageGraph& graph) : body_(body), graph_(graph) {}

  void addStage(const std::vector<mlir::Operation*>& kernels) {
    Dataflow& dataflow = graph_.dataflows.emplace_back();
    dataflow.isStage = true;
    llvm::DenseMap<mlir::Value, int> ids;
    for (mlir::Operation* kernel : kernels) {
      Dataflow::Node& node = dataflow.nodes.emplace_back(mlir::cast<graph::StructuredOp>(kernel).computation());
      for (const mlir::Value tensor : graph::tensorsOf(kernel)) {
        const auto [entry, isNew] = ids.try_emplace(tensor, dataflow.tensors.size());
        if (isNew) dataflow.tensors.push_back(describe(tensor, stageOf(kernel)));
        node.operands.push_back(entry->second);
      }
    }
  }

 private:
  Dataflow::Tensor describe(mlir::Value value, int stage) {
    Dataflow::Tensor tensor = {.storage = storageOf(value, body_), .type = bufferTypeOf(value)};
    const bool isOfMicroBatch = tensor.storage == Storage::External && value.getDefiningOp<graph::TakeOp>();
    if (tensor.storage != Storage::Sram && !isOfMicroBatch) return tensor;

    const std::vector<Stay> stays = staysOf(value);
    const auto stay = std::ranges::find(stays, stage, &Stay::stage);
    tensor.storage = Storage::Sram;
    tensor.isImported = stay->written.turn == kFirstTransferTurn;
    tensor.isExported = stay + 1 != stays.end();
    for (const Phase& reader : stay->readers)
      tensor.heldCopies = std::max(tensor.heldCopies, copiesBetween(stay->written, reader, graph_.microBatches));
    if (stay != stays.begin()) graph_.neighbours.insert(std::minmax(stage, (stay - 1)->stage));
    return tensor;
  }

  mlir::Block& body_;
  StageGraph& graph_;
};

}  // namespace

std::vector<std::vector<mlir::Operation*>> kernelsByStage(mlir::func::FuncOp function) {
  std::vector<std::vector<mlir::Operation*>> stages;
  for (const graph::StructuredOp kernel : bodiesOnWafer(function).front()->getOps<graph::StructuredOp>()) {
    if (roundsAWeight(kernel)) continue;
    stages.resize(std::max<size_t>(stages.size(), stageOf(kernel) + 1));
    stages[stageOf(kernel)].push_back(kernel);
  }
  return stages;
}

StageGraph::StageGraph(mlir::func::FuncOp function) {
  mlir::Block& body = *bodiesOnWafer(function).front();
  if (auto blocks = mlir::dyn_cast<graph::BlocksOp>(body.getParentOp()))
    microBatches = static_cast<int64_t>(blocks.getCount());
  StageGraphBuilder builder(body, *this);
  for (const std::vector<mlir::Operation*>& kernels : kernelsByStage(function)) builder.addStage(kernels);
}

}  // namespace waferloom
