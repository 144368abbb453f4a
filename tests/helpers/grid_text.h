#pragma once

#include <mlir/Parser/Parser.h>

#include "ir/context.h"
#include "ir/grid/export.h"
#include "support/error.h"
#include "support/files.h"

namespace waferloom::testing {

/// A hand-written grid program under tests/, verified.
inline Executable loadGridFile(const std::string& path) {
  const std::unique_ptr<mlir::MLIRContext> context = makeContext();
  const auto module =
      mlir::parseSourceString<mlir::ModuleOp>(readFile(WAFERLOOM_SOURCE_DIR "/tests/" + path), context.get());
  if (!module) fail(Status::InvalidInput, "{} does not verify", path);
  return grid::exportExecutable(*module);
}

}  // namespace waferloom::testing
