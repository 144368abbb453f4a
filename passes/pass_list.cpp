#include "passes/pass_list.h"

#include <mlir/IR/Verifier.h>
#include <spdlog/spdlog.h>
#include <spdlog/stopwatch.h>

#include "support/error.h"
#include "support/files.h"
#include "support/text.h"

namespace waferloom {

void verifyAfter(llvm::StringRef pass, mlir::ModuleOp module) {
  std::string complaint;
  const mlir::ScopedDiagnosticHandler handler(module.getContext(), [&](const mlir::Diagnostic& diagnostic) {
    llvm::raw_string_ostream(complaint) << diagnostic.getLocation() << ": " << diagnostic;
  });
  if (failed(mlir::verify(module)))
    fail(Status::RunFailed, "internal error: the IR is invalid after {}: {}", pass.str(), complaint);
}

void dump(mlir::ModuleOp module, const DumpFolder& folder, int64_t number, llvm::StringRef pass) {
  if (!folder) return;
  std::string text;
  llvm::raw_string_ostream stream(text);
  module.print(stream, mlir::OpPrintingFlags().enableDebugInfo().useLocalScope());
  writeFile(*folder / fmt::format("{:02}-{}.mlir", number, pass.str()), text + "\n");
}

void runPasses(mlir::ModuleOp module, std::span<const NamedPass> passes, const CompileOptions& options,
               const DumpFolder& dumpFolder) {
  for (const NamedPass& pass : passes) {
    const spdlog::stopwatch clock;
    pass.run(module, options);
    spdlog::debug("{} took {} of host time", pass.name.str(), formatSeconds(clock.elapsed().count()));
    dump(module, dumpFolder, &pass - kPasses.data() + 1, pass.name);
    if (dumpFolder) verifyAfter(pass.name, module);
  }
}

}  // namespace waferloom
