#include "runtime/routine_compiler.h"

#include <fmt/ranges.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/ExecutionEngine/Orc/CompileUtils.h>
#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/Support/Process.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/TargetParser/X86TargetParser.h>
#include <mlir/Conversion/ArithToLLVM/ArithToLLVM.h>
#include <mlir/Conversion/FuncToLLVM/ConvertFuncToLLVMPass.h>
#include <mlir/Conversion/MathToLLVM/MathToLLVM.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/Transforms/Passes.h>
#include <mlir/ExecutionEngine/OptUtils.h>
#include <mlir/Parser/Parser.h>
#include <mlir/Pass/PassManager.h>
#include <mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Export.h>
#include <mlir/Transforms/GreedyPatternRewriteDriver.h>
#include <spdlog/spdlog.h>

#include <map>
#include <mutex>

#include "ir/context.h"
#include "runtime/compiler_digest.h"
#include "runtime/host_code_cache.h"
#include "runtime/rounding.h"
#include "runtime/routine_loops.h"
#include "runtime/special_functions.h"
#include "support/error.h"
#include "support/parallel_for.h"
#include "support/text.h"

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

/// The host traps on a division by zero, and of the lowest integer by -1. Multiplying by those divisors gives 0 for
/// the first, and wraps for the second.
void guardDivisions(mlir::ModuleOp routine) {
  namespace arith = mlir::arith;
  routine.walk([](arith::DivSIOp division) {
    mlir::ImplicitLocOpBuilder builder(division.getLoc(), division);
    const mlir::Value divisor = division.getRhs();
    const mlir::Value one = arith::ConstantOp::create(builder, builder.getIntegerAttr(divisor.getType(), 1));
    const mlir::Value next = arith::AddIOp::create(builder, divisor, one);
    const mlir::Value traps = arith::CmpIOp::create(builder, arith::CmpIPredicate::ule, next, one);
    const mlir::Value safeDivisor = arith::SelectOp::create(builder, traps, one, divisor);
    const mlir::Value quotient = arith::DivSIOp::create(builder, division.getLhs(), safeDivisor);
    const mlir::Value product = arith::MulIOp::create(builder, division.getLhs(), divisor);
    division.replaceAllUsesWith(arith::SelectOp::create(builder, traps, product, quotient).getResult());
    division.erase();
  });
}

/// The routine's `@point` function, in LLVM IR.
std::unique_ptr<llvm::Module> translatePoint(const std::string& source, llvm::LLVMContext& llvmContext) {
  const std::unique_ptr<mlir::MLIRContext> context = makeContext();
  mlir::registerBuiltinDialectTranslation(*context);
  mlir::registerLLVMDialectTranslation(*context);
  mlir::OwningOpRef<mlir::ModuleOp> module = mlir::parseSourceString<mlir::ModuleOp>(source, context.get());
  if (!module) cannotCompile("its source does not parse");
  expandRounding(*module);
  expandSpecialFunctions(*module);
  guardDivisions(*module);

  // Calls into libm would stop the loop from being vectorised.
  mlir::RewritePatternSet polynomials(context.get());
  mlir::populateMathPolynomialApproximationPatterns(polynomials, [](llvm::StringRef function) {
    return llvm::is_contained({"math.erfc", "math.exp", "math.log"}, function);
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
    const llvm::orc::JITTargetMachineBuilder host = detectHost();
    std::vector<std::string> features = host.getFeatures().getFeatures();
    std::ranges::sort(features);
    target_ = fmt::format("{} LLVM {} {} {} {}", compilerDigest(), LLVM_VERSION_STRING, host.getTargetTriple().str(),
                          host.getCPU(), fmt::join(features, ","));
  }

  std::vector<RoutineFunction> get(const std::vector<Routine>& routines, const HostCodeCache& disk) {
    const std::scoped_lock lock(mutex_);
    std::map<Routine, Code> fresh;
    for (const Routine& routine : routines)
      if (!loaded_.contains(routine)) fresh.try_emplace(routine, keyOf(routine));
    for (auto& [routine, code] : fresh) code.object = disk.load(code.key).value_or("");
    constexpr int64_t kFewestToWaitFor = 32;
    if (const int64_t missing =
            std::ranges::count_if(fresh, [](const auto& each) { return each.second.object.empty(); });
        missing > 0)
      spdlog::log(missing < kFewestToWaitFor ? spdlog::level::debug : spdlog::level::info,
                  "Compiling {} kernels for this host", missing);
    parallelFor(
        std::ssize(fresh),
        [&](int64_t number) {
          auto& [routine, code] = *std::next(fresh.begin(), number);
          if (code.object.empty()) {
            code.object = compile(routine, code.symbol());
            disk.save(code.key, code.object);
          }
          check(jit_->addObjectFile(llvm::MemoryBuffer::getMemBufferCopy(code.object)));
          code.function = unwrap(jit_->lookup(code.symbol())).toPtr<RoutineFunction>();
        },
        Dealing::OneAtATime);
    loaded_.merge(fresh);

    std::vector<RoutineFunction> functions;
    functions.reserve(routines.size());
    for (const Routine& routine : routines) {
      const Code& code = loaded_.at(routine);
      if (!disk.has(code.key)) disk.save(code.key, code.object);
      functions.push_back(code.function);
    }
    return functions;
  }

 private:
  struct Code {
    std::string key;
    std::string object;
    RoutineFunction function = nullptr;

    std::string symbol() const { return "routine_" + key; }
  };

  /// WAFERLOOM_HOST_CPU names a CPU to compile for in place of this one, such as the oldest of a cluster.
  static llvm::orc::JITTargetMachineBuilder detectHost() {
    llvm::orc::JITTargetMachineBuilder host = unwrap(llvm::orc::JITTargetMachineBuilder::detectHost());
    host.setRelocationModel(llvm::Reloc::PIC_).setCodeModel(llvm::CodeModel::Small);
    const std::optional<std::string> cpu = llvm::sys::Process::GetEnv("WAFERLOOM_HOST_CPU");
    if (!cpu) return host;
    if (llvm::X86::parseArchX86(*cpu, /*Only64Bit=*/true) == llvm::X86::CK_None)
      fail(Status::InvalidInput, "WAFERLOOM_HOST_CPU is '{}', which LLVM does not know; try x86-64-v3",
           printable(*cpu));
    return host.setCPU(*cpu).setFeatures("");
  }

  std::string keyOf(const Routine& routine) const {
    std::string description = fmt::format("{}\n{} {}", target_, routine.source, fmt::underlying(routine.combine));
    for (const auto& [role, element, varies] : routine.operands)
      description += fmt::format(" {} {} {}", fmt::underlying(role), fmt::underlying(element), varies);
    return HostCodeCache::keyOf(description);
  }

  static std::string compile(const Routine& routine, const std::string& symbol) {
    const auto host = unwrap(detectHost().createTargetMachine());
    llvm::LLVMContext context;
    const std::unique_ptr<llvm::Module> module = translatePoint(routine.source, context);
    module->setDataLayout(host->createDataLayout());
    module->setTargetTriple(host->getTargetTriple());
    emitRoutineLoops(routine, *module->getFunction("point"), symbol);
    check(mlir::makeOptimizingTransformer(/*optLevel=*/2, /*sizeLevel=*/0, host.get())(module.get()));
    return unwrap(llvm::orc::SimpleCompiler(*host)(*module))->getBuffer().str();
  }

  std::mutex mutex_;
  std::unique_ptr<llvm::orc::LLJIT> jit_;
  /// All that the machine code depends on beside a routine.
  std::string target_;
  std::map<Routine, Code> loaded_;
};

}  // namespace

std::vector<RoutineFunction> compileRoutines(const std::vector<Routine>& routines,
                                             const std::optional<std::filesystem::path>& cacheFolder) {
  static RoutineCache cache;
  return cache.get(routines, HostCodeCache(cacheFolder));
}

}  // namespace waferloom
