#include "passes/pass_list.h"

#include <mlir/IR/Verifier.h>
#include <spdlog/spdlog.h>
#include <spdlog/stopwatch.h>

#include "support/error.h"
#include "support/files.h"
#include "support/text.h"

namespace waferloom {
namespace {

void dump(mlir::ModuleOp module, const std::filesystem::path& folder, size_t number, llvm::StringRef pass) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  module.print(stream, mlir::OpPrintingFlags().enableDebugInfo().useLocalScope());
  writeFile(folder / fmt::format("{:02}-{}.mlir", number, pass.str()), text + "\n");
}

/// Its place in a compile, from 1.
size_t numberOf(const NamedPass& pass) {
  for (size_t index = 0; index < kPipelinePasses.size(); ++index)
    if (&kPipelinePasses[index] == &pass) return kGraphPasses.size() + index + 1;
  return &pass - kPasses.data() + 1;
}

}  // namespace

void verifyAfter(llvm::StringRef pass, mlir::ModuleOp module) {
  std::string complaint;
  const mlir::ScopedDiagnosticHandler handler(module.getContext(), [&](const mlir::Diagnostic& diagnostic) {
    llvm::raw_string_ostream(complaint) << diagnostic.getLocation() << ": " << diagnostic;
  });
  if (failed(mlir::verify(module)))
    fail(Status::RunFailed, "internal error: the IR is invalid after {}: {}", pass.str(), complaint);
}

void dumpTrace(mlir::ModuleOp module, const DumpFolder& folder) {
  if (!folder) return;
  std::error_code ignored;
  for (const std::filesystem::directory_entry& file : std::filesystem::directory_iterator(*folder, ignored))
    if (matchesGlob("[0-9][0-9]-wl-*.mlir", file.path().filename())) remove(file.path(), ignored);
  dump(module, *folder, 0, "trace");
}

void dumpAfter(const NamedPass& pass, mlir::ModuleOp module, const DumpFolder& folder) {
  if (!folder) return;
  dump(module, *folder, numberOf(pass), pass.name);
  verifyAfter(pass.name, module);
}

void runPasses(mlir::ModuleOp module, std::span<const NamedPass> passes, const CompileOptions& options,
               const DumpFolder& dumpFolder) {
  for (const NamedPass& pass : passes) {
    const spdlog::stopwatch clock;
    pass.run(module, options);
    spdlog::debug("{} took {} of host time", pass.name.str(), formatSeconds(clock.elapsed().count()));
    dumpAfter(pass, module, dumpFolder);
  }
}

}  // namespace waferloom
