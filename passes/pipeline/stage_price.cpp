// Goes through the kernels as wl-insert-collectives and wl-stream-weights will.
#include "passes/pipeline/stage_price.h"

#include <numeric>

#include "passes/cost/cycles.h"
#include "passes/grid/conversions.h"
#include "passes/grid/slicing.h"

namespace waferloom {
namespace {

class StagePricer {
 public:
  StagePricer(const Dataflow& stage, const std::vector<Layout>& placements, GridSize size,
              const CompileOptions& options)
      : stage_(stage),
        options_(options),
        placements_(placements),
        operands_(placements.size()),
        tensors_(stage.tensors.size()),
        changes_(placements.size() + 1) {
    for (int node = 0; node < std::ssize(placements_); ++node) {
      placements_[node].rectangle = {.size = size};
      layOut(node);
    }
  }

  StagePrice price() && {
    for (int node = 0; node < std::ssize(placements_); ++node) addKernel(node);
    for (size_t id = 0; id < tensors_.size(); ++id) {
      const TensorState& tensor = tensors_[id];
      const int64_t bytes = price_.restingBytes.emplace_back(tensor.resting.layout ? tensor.resting.copyBytes() : 0);
      // What no kernel reads may be a term, which is there beside its total.
      if (stage_.tensors[id].heldCopies == 0 || tensor.firstUse == nullptr) hold(bytes, tensor.life);
      for (const BufferType* weight : tensor.weightTiles) price_.steadyBytes += weight->copyBytes();
      const size_t loads = tensor.firstUse == nullptr && !stage_.tensors[id].isExported ? 1 : tensor.weightTiles.size();
      price_.loadedBytes += static_cast<double>(loads) * static_cast<double>(stage_.tensors[id].type.tensorBytes());
    }
    std::partial_sum(changes_.begin(), changes_.end(), changes_.begin());
    price_.steadyBytes += std::ranges::max(changes_);
    return std::move(price_);
  }

 private:
  struct TensorState {
    /// In nodes.
    Interval life;
    const BufferType* firstUse = nullptr;
    BufferType resting;
    /// Its latest converted copy, and who read that last.
    const BufferType* copy = nullptr;
    int copyReader = 0;
    std::vector<const BufferType*> weightTiles;
  };

  void layOut(int node) {
    const Computation& work = stage_.nodes[node].work;
    const size_t inputs = work.einsum.inputs.size();
    operands_[node].reserve(stage_.nodes[node].operands.size());
    for (const int id : stage_.nodes[node].operands) {
      const size_t operand = operands_[node].size();
      BufferType& type = operands_[node].emplace_back(stage_.tensors[id].type);
      type.layout = operand < inputs ? operandLayout(placements_[node], work.extents, work.einsum.inputs[operand])
                                     : resultLayout(placements_[node], work.extents,
                                                    work.einsum.outputs[operand - inputs], work.combine);
      TensorState& tensor = tensors_[id];
      tensor.life = tensor.life.around({node, node + 1});
      if (operand < inputs && tensor.firstUse == nullptr) tensor.firstUse = &type;
    }
  }

  void hold(int64_t bytes, Interval nodes) {
    changes_[nodes.begin] += bytes;
    changes_[nodes.end] -= bytes;
  }

  /// The other end is not placed yet. It is taken to be a twin that touches this stage at a corner.
  void addTransfer(const BufferType& type) {
    BufferType beyond = type;
    beyond.layout->rectangle.origin = type.layout->rectangle.size;
    price_.transferCycles += movementCost(options_.wafer, type, beyond).total();
  }

  /// Returns whether the operand has to be moved from, or to, where its tensor rests.
  bool settle(int node, int id, const BufferType& own, bool isOutput) {
    const Dataflow::Tensor& given = stage_.tensors[id];
    TensorState& tensor = tensors_[id];
    const auto liesAlike = [&](const BufferType* other) { return other != nullptr && other->layout == own.layout; };
    if (given.storage == Storage::External && std::ranges::none_of(tensor.weightTiles, liesAlike))
      tensor.weightTiles.push_back(&own);
    if (given.storage != Storage::Sram) return false;

    if (!tensor.resting.layout) {
      tensor.resting = own;
      tensor.resting.layout =
          isOutput ? restingLayout(own, tensor.firstUse != nullptr ? tensor.firstUse->layout : std::nullopt)
                   : landingLayout(own);
      if (given.isImported) addTransfer(tensor.resting);
      if (given.isExported) addTransfer(tensor.resting);
    }
    if (isOutput) return own.layout->partial().has_value();
    if (tensor.resting.layout->covers(own.layout.value(), own.shape)) return false;
    const int previous = std::exchange(tensor.copyReader, node);
    if (!liesAlike(std::exchange(tensor.copy, &own)) || !worthKeeping(own, node - previous, options_)) return true;
    hold(own.copyBytes(), {previous + 1, node + 1});
    return false;
  }

  void addKernel(int node) {
    const Computation& work = stage_.nodes[node].work;
    const size_t inputs = work.einsum.inputs.size();
    std::vector<std::pair<const BufferType*, const BufferType*>> moves;
    std::vector<StagedShape> staged;
    for (size_t operand = 0; operand < operands_[node].size(); ++operand) {
      const int id = stage_.nodes[node].operands[operand];
      const BufferType& own = operands_[node][operand];
      const bool isOutput = operand >= inputs;
      if (!settle(node, id, own, isOutput)) continue;
      moves.emplace_back(isOutput ? &own : &tensors_[id].resting, isOutput ? &tensors_[id].resting : &own);
      staged.push_back(
          {isOutput ? work.einsum.outputs[operand - inputs] : work.einsum.inputs[operand], own.slotBytes()});
    }

    const Slicing slicing = chooseSlicing(work, placements_[node], staged, options_.stagingBudgetBytes());
    hold(slicing.stagedBytes, {node, node + 1});
    price_.computeCycles += kernelCycles(options_.wafer, work, placements_[node]);
    for (size_t i = 0; i < moves.size(); ++i) {
      const bool isSliced = slicing.slice && contains(staged[i].subscripts, slicing.slice->dim) &&
                            staged[i].bytes > slicing.largestWholeBytes;
      const auto slices = static_cast<double>(isSliced ? slicing.slice->count(work.extents) : 1);
      price_.computeCycles +=
          slices * movementCost(options_.wafer, *moves[i].first, *moves[i].second, std::nullopt, 1 / slices).total();
    }
  }

  const Dataflow& stage_;
  const CompileOptions& options_;
  /// For each node.
  std::vector<Layout> placements_;
  std::vector<std::vector<BufferType>> operands_;
  std::vector<TensorState> tensors_;
  /// In the bytes that come and go, at each node.
  std::vector<int64_t> changes_;
  StagePrice price_;
};

}  // namespace

int64_t StagePrice::sramBytes(const Dataflow& alike) const {
  int64_t bytes = steadyBytes;
  for (size_t id = 0; id < restingBytes.size(); ++id) bytes += restingBytes[id] * alike.tensors[id].heldCopies;
  return bytes;
}

StagePrice priceStage(const Dataflow& stage, const std::vector<Layout>& placements, GridSize size,
                      const CompileOptions& options) {
  return StagePricer(stage, placements, size, options).price();
}

}  // namespace waferloom
