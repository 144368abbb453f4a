#include "passes/pipeline.h"

#include <fmt/ranges.h>
#include <mlir/IR/Verifier.h>
#include <mlir/Pass/Pass.h>
#include <mlir/Pass/PassManager.h>
#include <mlir/Pass/PassRegistry.h>

#include <span>

#include "ir/graph/location.h"
#include "ir/grid/export.h"
#include "ir/pe/ops.h"
#include "passes/grid/sram_overflow.h"
#include "passes/passes.h"
#include "support/error.h"
#include "support/files.h"

namespace waferloom {
namespace {

struct Stage {
  llvm::StringLiteral name;
  llvm::StringLiteral summary;
  void (*run)(mlir::ModuleOp, const CompileOptions&);
};

// Down to three kinds of op, all einsum-like, so that the placing passes need no rule per op.
constexpr std::array kGraphStages = {
    Stage{"wl-decompose", "Turn composite and element-wise ops into maps", decompose},
    Stage{"wl-refine-dims", "Split dimensions into factors until no reshape is left", refineDims},
    Stage{"wl-fuse", "Fold transposes and broadcasts away, and join maps", fuse},
};

// Where data lives, then how it moves. Addresses come last, because every movement adds buffers.
constexpr std::array kGridStages = {
    Stage{"wl-choose-layouts", "Choose a rectangle, and each kernel's layout on it, by cost", chooseLayouts},
    Stage{"wl-insert-collectives", "Turn the graph into a grid program with explicit movements", insertCollectives},
    Stage{"wl-stream-weights", "Cut large streams into slices and overlap them with compute", streamWeights},
    Stage{"wl-plan-sram", "Give each buffer an address, by liveness", planSram},
};

// Only the cycle engine needs these. It takes the same steps on the saved executable, without MLIR in between.
constexpr std::array kPeStages = {
    Stage{"wl-lower-to-pe", "Turn grid programs into each PE's code and each router's routes", lowerToPe},
    Stage{"wl-verify-pe", "Check pe programs against the wafer: routes, colours, queues and SRAM", verifyPe},
};

class StagePass : public mlir::PassWrapper<StagePass, mlir::OperationPass<mlir::ModuleOp>> {
 public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(StagePass)

  StagePass(const Stage& stage, std::function<CompileOptions()> options)
      : stage_(stage), options_(std::move(options)) {}

  llvm::StringRef getArgument() const override { return stage_.name; }
  llvm::StringRef getName() const override { return stage_.name; }
  llvm::StringRef getDescription() const override { return stage_.summary; }

  void getDependentDialects(mlir::DialectRegistry& registry) const override {
    registry.insert<graph::GraphDialect, grid::GridDialect, pe::PeDialect>();
  }

 protected:
  void runOnOperation() override {
    try {
      stage_.run(getOperation(), options_());
    } catch (const Error& error) {
      mlir::emitError(getOperation().getLoc(), error.what());
      signalPassFailure();
    }
  }

 private:
  Stage stage_;
  std::function<CompileOptions()> options_;
};

/// Failing here is our own fault, not the user's: the frontend and the passes must leave valid IR.
void verifyAfter(llvm::StringRef stage, mlir::ModuleOp module) {
  std::string complaint;
  const mlir::ScopedDiagnosticHandler handler(module.getContext(), [&](const mlir::Diagnostic& diagnostic) {
    llvm::raw_string_ostream(complaint) << diagnostic.getLocation() << ": " << diagnostic;
  });
  if (failed(mlir::verify(module)))
    fail(Status::RunFailed, "internal error: the IR is invalid after {}: {}", stage.str(), complaint);
}

void dump(mlir::ModuleOp module, const std::optional<std::filesystem::path>& folder, size_t number,
          llvm::StringRef stage) {
  if (!folder) return;
  std::string text;
  llvm::raw_string_ostream stream(text);
  module.print(stream, mlir::OpPrintingFlags().enableDebugInfo().useLocalScope());
  writeFile(*folder / fmt::format("{:02}-{}.mlir", number, stage.str()), text + "\n");
}

mlir::OwningOpRef<mlir::ModuleOp> runStages(mlir::ModuleOp input, std::span<const Stage> stages, size_t number,
                                            const CompileOptions& options,
                                            const std::optional<std::filesystem::path>& dumpFolder) {
  mlir::OwningOpRef<mlir::ModuleOp> module = input.clone();
  for (const Stage& stage : stages) {
    stage.run(*module, options);
    dump(*module, dumpFolder, number++, stage.name);
    verifyAfter(stage.name, *module);
  }
  return module;
}

mlir::OwningOpRef<mlir::ModuleOp> lowerGraph(mlir::ModuleOp graph,
                                             const std::optional<std::filesystem::path>& dumpFolder) {
  dump(graph, dumpFolder, 0, "trace");
  verifyAfter("tracing", graph);
  return runStages(graph, kGraphStages, 1, CompileOptions(), dumpFolder);
}

/// Beyond this size the placing passes could not even count the bytes.
void requirePlaceableSizes(mlir::ModuleOp graph) {
  graph.walk([](graph::StructuredOp op) {
    for (const mlir::Value result : op->getResults())
      if (const Shape shape = graph::shapeOf(result); elementCount(shape) > kMostElements) {
        const Origin origin = graph::originOf(op->getLoc());
        fail(Status::DoesNotFit, "the result of {}{} is {}, which no wafer holds; use a smaller batch or length",
             origin.op, inModule(origin), fmt::join(shape, "x"));
      }
  });
}

}  // namespace

void registerPasses(const std::function<CompileOptions()>& options) {
  std::vector<Stage> stages(kGraphStages.begin(), kGraphStages.end());
  stages.insert(stages.end(), kGridStages.begin(), kGridStages.end());
  for (const Stage& stage : llvm::concat<const Stage>(std::as_const(stages), kPeStages))
    mlir::registerPass([=] { return std::make_unique<StagePass>(stage, options); });
  const mlir::PassPipelineRegistration<> all("wl-compile", "Run every pass from graph to grid",
                                             [=](mlir::OpPassManager& manager) {
                                               for (const Stage& stage : stages)
                                                 manager.addPass(std::make_unique<StagePass>(stage, options));
                                             });
}

void validateGraph(mlir::ModuleOp graph, const std::optional<std::filesystem::path>& dumpFolder) {
  lowerGraph(graph, dumpFolder);
}

Executable compile(mlir::ModuleOp graph, const CompileOptions& options,
                   const std::optional<std::filesystem::path>& dumpFolder) {
  const mlir::OwningOpRef<mlir::ModuleOp> lowered = lowerGraph(graph, dumpFolder);
  requirePlaceableSizes(*lowered);
  std::optional<SramOverflow> nearest;
  for (CompileOptions attempt = options; attempt.sramPressure <= CompileOptions::kHighestSramPressure;
       ++attempt.sramPressure) {
    try {
      return grid::exportExecutable(*runStages(*lowered, kGridStages, kGraphStages.size() + 1, attempt, dumpFolder));
    } catch (const SramOverflow& overflow) {
      if (!nearest || overflow.neededBytesPerPe() <= nearest->neededBytesPerPe()) nearest = overflow;
      // Other layouts and thinner slices save a part of the memory, never most of it.
      constexpr int64_t kHopelessExcess = 16;
      if (overflow.neededBytesPerPe() > kHopelessExcess * options.wafer.usableSramBytes()) break;
    }
  }
  throw SramOverflow(nearest.value());
}

}  // namespace waferloom
