#include "passes/compile.h"

#include <mlir/Pass/Pass.h>
#include <mlir/Pass/PassManager.h>
#include <mlir/Pass/PassRegistry.h>

#include "ir/grid/export.h"
#include "ir/pe/ops.h"
#include "ir/program/verify.h"
#include "passes/graph/residence.h"
#include "passes/micro_batch_search.h"
#include "passes/pass_list.h"
#include "passes/pipeline/pipeline_search.h"
#include "support/error.h"

namespace waferloom {
namespace {

class RegisteredPass : public mlir::PassWrapper<RegisteredPass, mlir::OperationPass<mlir::ModuleOp>> {
 public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(RegisteredPass)

  RegisteredPass(const NamedPass& pass, std::function<CompileOptions()> options)
      : pass_(pass), options_(std::move(options)) {}

  llvm::StringRef getArgument() const override { return pass_.name; }
  llvm::StringRef getName() const override { return pass_.name; }
  llvm::StringRef getDescription() const override { return pass_.summary; }

  void getDependentDialects(mlir::DialectRegistry& registry) const override {
    registry.insert<graph::GraphDialect, grid::GridDialect, pe::PeDialect>();
  }

 protected:
  void runOnOperation() override {
    try {
      pass_.run(getOperation(), options_());
    } catch (const Error& error) {
      mlir::emitError(getOperation().getLoc(), error.what());
      signalPassFailure();
    }
  }

 private:
  NamedPass pass_;
  std::function<CompileOptions()> options_;
};

mlir::OwningOpRef<mlir::ModuleOp> lowerGraph(mlir::ModuleOp graph, const CompileOptions& options,
                                             const DumpFolder& dumpFolder) {
  dumpTrace(graph, dumpFolder);
  verifyAfter("tracing", graph);
  mlir::OwningOpRef<mlir::ModuleOp> module = graph.clone();
  runPasses(*module, kGraphPasses, options, dumpFolder);
  verifyAfter(kGraphPasses.back().name, *module);
  return module;
}

}  // namespace

void registerPasses(const std::function<CompileOptions()>& options) {
  for (const NamedPass& pass : kPasses)
    mlir::registerPass([=] { return std::make_unique<RegisteredPass>(pass, options); });
  for (const NamedPass& pass : kPipelinePasses)
    if (!llvm::is_contained(llvm::map_range(kPasses, std::mem_fn(&NamedPass::name)), pass.name))
      mlir::registerPass([=] { return std::make_unique<RegisteredPass>(pass, options); });
  const mlir::PassPipelineRegistration<> asPipeline(
      "wl-compile-pipeline", "Run every pass from graph to grid, under the pipeline strategy",
      [=](mlir::OpPassManager& manager) {
        for (const NamedPass& pass : llvm::concat<const NamedPass>(kGraphPasses, kPipelinePasses))
          manager.addPass(std::make_unique<RegisteredPass>(pass, options));
      });
  const mlir::PassPipelineRegistration<> all("wl-compile", "Run every pass from graph to grid",
                                             [=](mlir::OpPassManager& manager) {
                                               for (const NamedPass& pass : kPassesToGrid)
                                                 manager.addPass(std::make_unique<RegisteredPass>(pass, options));
                                             });
}

void validateGraph(mlir::ModuleOp graph, const std::optional<std::filesystem::path>& dumpFolder) {
  lowerGraph(graph, CompileOptions(), dumpFolder);
}

Executable compile(mlir::ModuleOp graph, const CompileOptions& options,
                   const std::optional<std::filesystem::path>& dumpFolder) {
  requireGridOnWafer(options);
  const mlir::OwningOpRef<mlir::ModuleOp> lowered = lowerGraph(graph, options, dumpFolder);

  // What does not read the batch is the same for every micro-batch, so it takes no part in the search.
  mlir::OwningOpRef<mlir::ModuleOp> whole = dumpFolder ? lowered.get().clone() : nullptr;
  mlir::OwningOpRef<mlir::ModuleOp> offWafer = mlir::ModuleOp::create(graph.getLoc());
  for (const mlir::func::FuncOp function : llvm::make_early_inc_range(lowered.get().getOps<mlir::func::FuncOp>()))
    if (!readsBatch(function)) function->moveBefore(offWafer->getBody(), offWafer->getBody()->end());
  runPasses(*offWafer, kMemoryPasses, options);

  const auto dumpAttempt = [&](const CompileOptions& attempt) {
    if (dumpFolder) runPasses(*whole, kPassesToGrid.subspan(kGraphPasses.size()), attempt, dumpFolder);
  };
  Executable executable;
  if (lowered.get().getBody()->empty()) {
    dumpAttempt(options);
  } else if (options.strategy.value() == Strategy::Pipeline) {
    executable = searchPipelines(*lowered, options, whole.get(), dumpFolder);
  } else {
    executable = searchMicroBatches(*lowered, options, dumpAttempt);
  }
  lowered.get().walk([&](graph::ProductOp product) {
    const Computation work = graph::StructuredOp(product).computation();
    (work.isHalf ? executable.work.halfMultiplyAdds : executable.work.wideMultiplyAdds) +=
        uncheckedElementCount(work.extents) * work.density;
  });
  std::ranges::move(grid::exportExecutable(*offWafer).programs, std::back_inserter(executable.programs));
  for (const Program& program : executable.programs)
    if (const std::optional<Fault> fault = verify(program))
      fail(Status::RunFailed, "internal error: op {} of '{}' ({}{}) {}", fault->origin.index, program.name,
           fault->origin.op, inModule(fault->origin), fault->message);
  return executable;
}

}  // namespace waferloom
