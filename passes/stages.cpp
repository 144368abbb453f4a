#include "passes/stages.h"

#include <mlir/IR/Verifier.h>
#include <spdlog/spdlog.h>
#include <spdlog/stopwatch.h>

#include "support/error.h"
#include "support/files.h"
#include "support/text.h"

namespace waferloom {

void verifyAfter(llvm::StringRef stage, mlir::ModuleOp module) {
  std::string complaint;
  const mlir::ScopedDiagnosticHandler handler(module.getContext(), [&](const mlir::Diagnostic& diagnostic) {
    llvm::raw_string_ostream(complaint) << diagnostic.getLocation() << ": " << diagnostic;
  });
  if (failed(mlir::verify(module)))
    fail(Status::RunFailed, "internal error: the IR is invalid after {}: {}", stage.str(), complaint);
}

void dump(mlir::ModuleOp module, const DumpFolder& folder, int64_t number, llvm::StringRef stage) {
  if (!folder) return;
  std::string text;
  llvm::raw_string_ostream stream(text);
  module.print(stream, mlir::OpPrintingFlags().enableDebugInfo().useLocalScope());
  writeFile(*folder / fmt::format("{:02}-{}.mlir", number, stage.str()), text + "\n");
}

void runStages(mlir::ModuleOp module, std::span<const Stage> stages, const CompileOptions& options,
               const DumpFolder& dumpFolder) {
  for (const Stage& stage : stages) {
    const spdlog::stopwatch clock;
    stage.run(module, options);
    spdlog::debug("{} took {} of host time", stage.name.str(), formatSeconds(clock.elapsed().count()));
    dump(module, dumpFolder, &stage - kStages.data() + 1, stage.name);
    if (dumpFolder) verifyAfter(stage.name, module);
  }
}

}  // namespace waferloom
