// `waferloom-opt`: runs any of the compiler's passes on MLIR text.
#include <llvm/Support/CommandLine.h>
#include <mlir/Tools/mlir-opt/MlirOptMain.h>
#include <mlir/Transforms/Passes.h>

#include "ir/context.h"
#include "passes/compile.h"

int main(int argc, char** argv) {
  using namespace waferloom;
  llvm::cl::opt<std::string> wafer("wafer", llvm::cl::desc("A shipped wafer or a wafer file"),
                                   llvm::cl::init(std::string(kDefaultWafer)));
  llvm::cl::opt<std::string> grid("grid", llvm::cl::desc("Spread over exactly this rectangle"),
                                  llvm::cl::value_desc("WxH"));
  llvm::cl::opt<int> pressure("sram-pressure", llvm::cl::desc("From 0 to 3: how much time to give away to save SRAM"));
  llvm::cl::opt<int64_t> microBatch("micro-batch", llvm::cl::desc("The samples in each micro-batch; by default all"));
  llvm::cl::opt<int64_t> stages("stages", llvm::cl::desc("The stages of a pipeline; by default one for each layer"));
  registerPasses([&] {
    CompileOptions options{.wafer = loadWafer(wafer.getValue()), .grid = parseGridSize(grid.getValue())};
    if (!grid.empty() && !options.grid) fail(Status::InvalidInput, "--grid takes a size such as 7x5");
    if (pressure < 0 || pressure > CompileOptions::kHighestSramPressure)
      fail(Status::InvalidInput, "--sram-pressure takes 0 to 3");
    if (microBatch.getNumOccurrences() > 0 && microBatch < 1)
      fail(Status::InvalidInput, "--micro-batch takes at least 1");
    if (microBatch > 0) options.microBatch = {MicroBatching::Mode::Pinned, microBatch};
    if (stages.getNumOccurrences() > 0 && stages < 1) fail(Status::InvalidInput, "--stages takes at least 1");
    if (stages > 0) options.stages = stages;
    options.sramPressure = pressure;
    return options;
  });
  mlir::registerCanonicalizer();
  mlir::registerCSE();
  mlir::DialectRegistry registry;
  registerDialects(registry);
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "waferloom's passes\n", registry));
}
