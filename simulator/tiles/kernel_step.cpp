#include "simulator/tiles/kernel_step.h"

#include "simulator/tiles/kernels.h"
#include "simulator/tiles/transfer.h"

namespace waferloom {

Layout hostSplit(const Shape& extents, const Dims& dims) {
  constexpr int64_t kElementsPerTask = 1 << 14;
  constexpr int64_t kMostTasks = 64;
  const int64_t tasks = dims.empty() ? 1 : std::clamp<int64_t>(elementCount(extents) / kElementsPerTask, 1, kMostTasks);
  return {.rectangle = {.size = {1, tasks}}, .axes = {{{}, {dims}}}};
}

KernelStep::KernelStep(const Program& program, const Instruction& kernel, const std::vector<RoutineFunction>& routines,
                       TileStore& store)
    : program_(program),
      kernel_(std::get<Kernel>(kernel.action)),
      origin_(kernel.origin),
      routine_(kernel_.computation.kind == KernelKind::Map ? routines.at(kernel_.routine) : nullptr),
      store_(store),
      order_(rowMajorOrder(kernel_.computation.extents.size())) {
  const Computation& work = kernel_.computation;
  if (work.kind == KernelKind::Product)
    packedInput_ = packedInputOf(work, rowMajorOrder(work.einsum.outputs[0].size()));
  Dims independent = allDims(work.extents.size());
  for (const Dims& output : work.einsum.outputs) independent = without(independent, without(independent, output));
  const Layout placement = kernel_.placement.value_or(hostSplit(work.extents, independent));
  const GridSize block = kernel_.placement ? store.blockSize() : GridSize{1, 1};

  tasks_ = &store.tilingFor(work.extents, placement, block);
  for (size_t i = 0; i < kernel_.outputs.size(); ++i) {
    const Dims& subscripts = work.einsum.outputs[i];
    const bool combines = !work.isPointwise(i);
    combinedOutputs_.push_back(
        combines ? &store.tilingFor(extentsOf(work.extents, subscripts),
                                    resultLayout(placement, work.extents, subscripts, work.combine), block)
                 : nullptr);
  }
}

int64_t KernelStep::pointCount(const BlockIndex& block, int64_t iteration) const {
  int64_t points = 0;
  tasks_->forEachBox(block, store_.clip(kernel_.computation.extents, kernel_.slice, iteration),
                     [&](const Box& box) { points += box.volume(); });
  return points;
}

void KernelStep::run(int64_t iteration) const {
  if (!kernel_.placement)
    for (const BufferId output : kernel_.outputs) store_.write(output, {0, 0}, 0);
  forEachBlock(*tasks_, [&](const BlockIndex& block) { run(block, iteration); });
}

void KernelStep::run(const BlockIndex& block, int64_t iteration) const {
  const Computation& work = kernel_.computation;
  const bool hasWork = tasks_->elementCount(block) > 0;
  std::array<View, kMaxOperands> storage;
  const std::span views(storage.data(), kernel_.inputs.size() + kernel_.outputs.size());
  for (size_t i = 0; hasWork && i < kernel_.inputs.size(); ++i)
    views[i] = store_.read(kernel_.inputs[i], block, iteration).under(work.einsum.inputs[i]);
  for (size_t i = 0; i < kernel_.outputs.size(); ++i) {
    // A block without work still holds its part of a partial result: the identity.
    const Tiling* combined = combinedOutputs_[i];
    if (!hasWork && (combined == nullptr || combined->elementCount(block) == 0)) continue;
    const View output = store_.write(kernel_.outputs[i], block, iteration);
    views[kernel_.inputs.size() + i] = output.under(work.einsum.outputs[i]);
    const std::optional<Slice> slice = kernel_.sliceOf(work.einsum.outputs[i]);
    if (combined == nullptr || (!slice && iteration > 0)) continue;
    combined->forEachBox(block, store_.clip(program_.buffers[kernel_.outputs[i]].type.shape, slice, iteration),
                         [&](const Box& box) { fillWithIdentity(box, output, work.combine); });
  }
  tasks_->forEachBox(block, store_.clip(work.extents, kernel_.slice, iteration), [&](const Box& box) {
    switch (work.kind) {
      case KernelKind::Map:
        runMap(work, box, views, order_, routine_);
        break;
      case KernelKind::Lookup:
        runLookup(work, box, views, order_, /*adds=*/true, origin_);
        break;
      case KernelKind::Product:
        runProduct(box, views, {.packedInput = packedInput_});
        break;
    }
  });
}

}  // namespace waferloom
