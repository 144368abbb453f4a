#pragma once

#include <vector>

#include "ir/program/executable.h"
#include "ir/program/wafer.h"

namespace waferloom {

/// Kernels in the order in which they run, and the tensors between them.
struct Dataflow {
  struct Tensor {
    /// `External` if it is streamed in for each use.
    Storage storage = Storage::Sram;
    /// Without a layout.
    BufferType type;
    bool isSpilled = false;
    /// Set for a block of a larger tensor, and for one joined from blocks. It moves whatever the layouts are, so it
    /// ties none together. It is priced as if it lay with these dimensions along y, and the others along x.
    std::optional<Dims> rowDimsIfCut;
    /// A block exists only once its round has begun, so its gather cannot run ahead of the kernel.
    bool isBlock = false;

    /// In a stage: it comes from another stage or from the batch, and so has no writer; it goes on to another stage.
    bool isImported = false;
    bool isExported = false;
    /// In a stage: for how many micro-batches it is held through the ticks.
    int64_t heldCopies = 0;

    bool operator==(const Tensor&) const = default;
  };
  struct Node {
    Computation work;
    /// Indices into `tensors`: the inputs, then the outputs.
    std::vector<int> operands;
    /// The dimensions of the iteration space that run over the samples of the batch.
    Dims sampleDims;
    /// How often it runs.
    int64_t rounds = 1;

    bool operator==(const Node&) const = default;
  };

  std::vector<Tensor> tensors;
  std::vector<Node> nodes;
  /// A stage of a pipeline holds its external tensors in SRAM, so they cost room instead of time.
  bool isStage = false;
};

/// If one PE ran each kernel once, without any set-up.
double leastCyclesOf(const Dataflow& dataflow, const Wafer& wafer);
/// What a stage holds through the ticks, without any replica.
double evenBytesOf(const Dataflow& stage);

}  // namespace waferloom
