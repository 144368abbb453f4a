#pragma once

#include <mlir/IR/MLIRContext.h>

#include <memory>

namespace waferloom {

void registerDialects(mlir::DialectRegistry& registry);

/// A single-threaded context with all our dialects loaded.
std::unique_ptr<mlir::MLIRContext> makeContext();

}  // namespace waferloom
