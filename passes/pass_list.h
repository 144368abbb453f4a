// The passes in their order, and running some of them on a copy of a module.
#pragma once

#include <mlir/IR/BuiltinOps.h>

#include <filesystem>
#include <span>

#include "passes/passes.h"

namespace waferloom {

struct NamedPass {
  llvm::StringLiteral name;
  llvm::StringLiteral summary;
  void (*run)(mlir::ModuleOp, const CompileOptions&);
};

inline constexpr std::array kPasses = {
    // Down to three kinds of op, all einsum-like, so that the placing passes need no rule per op.
    NamedPass{"wl-decompose", "Turn composite and element-wise ops into maps", decompose},
    NamedPass{"wl-refine-dims", "Split dimensions into factors until no reshape is left", refineDims},
    NamedPass{"wl-fuse", "Fold transposes and broadcasts away, and join maps", fuse},
    NamedPass{"wl-skip-zeros", "Mark the products that skip zero weights, or other experts' tokens", skipZeros},
    // The shapes that are on the wafer at once, and then where they lie.
    NamedPass{"wl-split-batch", "Run the batch in micro-batches", splitBatch},
    NamedPass{"wl-cut-blocks", "Compute what is read off the largest tensors block by block", cutBlocks},
    NamedPass{"wl-choose-layouts", "Choose a rectangle, and each kernel's layout on it, by cost", chooseLayouts},
    // Only now is each tile's size known. Addresses come last, because every movement adds buffers.
    NamedPass{"wl-save-sram", "Recompute or spill the tensors that cannot be kept", saveSram},
    NamedPass{"wl-insert-collectives", "Turn the graph into a grid program with explicit movements", insertCollectives},
    NamedPass{"wl-stream-weights", "Cut large streams into slices and overlap them with compute", streamWeights},
    NamedPass{"wl-plan-sram", "Give each buffer an address, by liveness", planSram},
    // Only the cycle engine needs these. It takes the same steps on the saved executable, without MLIR in between.
    NamedPass{"wl-lower-to-pe", "Turn grid programs into each PE's code and each router's routes", lowerToPe},
    NamedPass{"wl-verify-pe", "Check pe programs against the wafer: routes, colours, queues and SRAM", verifyPe},
};

/// A compile runs the first once, the second for each micro-batch that it tries, and the third until the plan fits.
inline constexpr std::span kGraphPasses = std::span(kPasses).subspan<0, 4>();
inline constexpr std::span kPlacingPasses = std::span(kPasses).subspan<4, 3>();
inline constexpr std::span kMemoryPasses = std::span(kPasses).subspan<7, 4>();
inline constexpr std::span kPassesToGrid = std::span(kPasses).first<11>();

/// The pipeline strategy takes these after the graph passes. It keeps all in SRAM, so it has no blocks and no spills.
inline constexpr std::array kPipelinePasses = {
    kPasses[4],
    NamedPass{"wl-cut-stages", "Cut a micro-batch's kernels into the stages of a pipeline", cutStages},
    NamedPass{"wl-place-stages", "Size and pack the stages' rectangles, and choose their layouts", placeStages},
    kPasses[8],
    NamedPass{"wl-keep-weights", "Load each stage's weights once, and sum their gradients in place", keepWeights},
    NamedPass{"wl-route-stages", "Route what passes between stages, and buffer what waits", routeStages},
    // No weight is streamed by now, but gathers and partial sums still need their slices.
    kPasses[9],
    kPasses[10],
};
inline constexpr std::span kCuttingPasses = std::span(kPipelinePasses).first<2>();
inline constexpr std::span kRoutingPasses = std::span(kPipelinePasses).subspan<3>();

using DumpFolder = std::optional<std::filesystem::path>;

/// With `dumpFolder`, also verifies the IR after each, and writes it there.
void runPasses(mlir::ModuleOp module, std::span<const NamedPass> passes, const CompileOptions& options,
               const DumpFolder& dumpFolder = {});

/// As `runPasses` does after each. `pass` must lie in one of the two lists.
void dumpAfter(const NamedPass& pass, mlir::ModuleOp module, const DumpFolder& folder);
/// Also removes what an earlier compile has left in the folder, since that may have had other passes.
void dumpTrace(mlir::ModuleOp module, const DumpFolder& folder);

/// Failing here is our own fault, not the user's: the frontend and the passes must leave valid IR.
void verifyAfter(llvm::StringRef pass, mlir::ModuleOp module);

}  // namespace waferloom
