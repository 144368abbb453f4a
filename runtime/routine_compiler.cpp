#include "runtime/routine_compiler.h"

#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/Support/TargetSelect.h>
#include <mlir/Conversion/ArithToLLVM/ArithToLLVM.h>
#include <mlir/Conversion/FuncToLLVM/ConvertFuncToLLVMPass.h>
#include <mlir/Conversion/MathToLLVM/MathToLLVM.h>
#include <mlir/Dialect/Math/Transforms/Passes.h>
#include <mlir/ExecutionEngine/OptUtils.h>
#include <mlir/Parser/Parser.h>
#include <mlir/Pass/PassManager.h>
#include <mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Export.h>
#include <mlir/Transforms/GreedyPatternRewriteDriver.h>
#include <oneapi/tbb/parallel_for_each.h>

#include <map>
#include <mutex>

#include "ir/context.h"
#include "runtime/rounding.h"
#include "runtime/routine_loops.h"
#include "support/error.h"

namespace waferloom {
namespace {

[[noreturn]] void cannotCompile(std::string_view reason) {
  fail(Status::RunFailed, "cannot compile a kernel for this host: {}", reason);
}

void check(llvm::Error error) {
  if (error) cannotCompile(llvm::toString(std::move(error)));
}

template <typename Value>
Value unwrap(llvm::Expected<Value> expected) {
  check(expected.takeError());
  return std::move(*expected);
}

/// The routine's `@point` function, in LLVM IR.
std::unique_ptr<llvm::Module> translatePoint(const std::string& source, llvm::LLVMContext& llvmContext) {
  const std::unique_ptr<mlir::MLIRContext> context = makeContext();
  mlir::registerBuiltinDialectTranslation(*context);
  mlir::registerLLVMDialectTranslation(*context);
  mlir::OwningOpRef<mlir::ModuleOp> module = mlir::parseSourceString<mlir::ModuleOp>(source, context.get());
  if (!module) cannotCompile("its source does not parse");
  expandRounding(*module);

  // Calls into libm would stop the loop from being vectorised.
  mlir::RewritePatternSet polynomials(context.get());
  mlir::populateMathPolynomialApproximationPatterns(polynomials, [](llvm::StringRef function) {
    return llvm::is_contained({"math.erf", "math.exp", "math.log", "math.tanh"}, function);
  });
  mlir::PassManager lowering(context.get());
  lowering.addPass(mlir::createConvertMathToLLVMPass());
  lowering.addPass(mlir::createArithToLLVMConversionPass());
  lowering.addPass(mlir::createConvertFuncToLLVMPass());
  std::unique_ptr<llvm::Module> translated;
  if (succeeded(mlir::applyPatternsGreedily(*module, std::move(polynomials))) && succeeded(lowering.run(*module)))
    translated = mlir::translateModuleToLLVMIR(*module, llvmContext);
  if (!translated || translated->getFunction("point") == nullptr) cannotCompile("it has no lowering to LLVM");
  return translated;
}

class RoutineCache {
 public:
  RoutineCache() {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
    jit_ = unwrap(llvm::orc::LLJITBuilder().setSupportConcurrentCompilation(true).create());
  }

  std::vector<RoutineFunction> get(const std::vector<Routine>& routines) {
    const std::scoped_lock lock(mutex_);
    std::map<Routine, RoutineFunction> fresh;
    for (const Routine& routine : routines)
      if (!compiled_.contains(routine)) fresh.try_emplace(routine);
    tbb::parallel_for_each(fresh, [&](auto& entry) { entry.second = compile(entry.first); });
    compiled_.merge(fresh);

    std::vector<RoutineFunction> functions;
    functions.reserve(routines.size());
    for (const Routine& routine : routines) functions.push_back(compiled_.at(routine));
    return functions;
  }

 private:
  RoutineFunction compile(const Routine& routine) {
    const std::string name = fmt::format("routine{}", nextNumber_++);
    const auto host = unwrap(unwrap(llvm::orc::JITTargetMachineBuilder::detectHost()).createTargetMachine());
    auto context = std::make_unique<llvm::LLVMContext>();
    std::unique_ptr<llvm::Module> module = translatePoint(routine.source, *context);
    module->setDataLayout(host->createDataLayout());
    module->setTargetTriple(host->getTargetTriple());
    emitRoutineLoops(routine, *module->getFunction("point"), name);
    check(mlir::makeOptimizingTransformer(/*optLevel=*/2, /*sizeLevel=*/0, host.get())(module.get()));
    check(jit_->addIRModule({std::move(module), std::move(context)}));
    return unwrap(jit_->lookup(name)).toPtr<RoutineFunction>();
  }

  std::mutex mutex_;
  std::unique_ptr<llvm::orc::LLJIT> jit_;
  std::map<Routine, RoutineFunction> compiled_;
  std::atomic<int> nextNumber_ = 0;
};

}  // namespace

std::vector<RoutineFunction> compileRoutines(const std::vector<Routine>& routines) {
  static RoutineCache cache;
  return cache.get(routines);
}

}  // namespace waferloom
