#include "runtime/strategy_choice.h"

#include <mlir/IR/BuiltinOps.h>

#include "support/text.h"

namespace waferloom {
namespace {

struct Contender {
  Contender(Strategy strategy, mlir::ModuleOp graph, const CompileJob& job) : options(job.options) {
    options.strategy = strategy;
    try {
      executable = compile(graph, options);
      seconds = estimateStep(executable, options.wafer, job.step).seconds();
      outcome = fmt::format("would take {} a step", formatSeconds(seconds));
    } catch (const Error& error) {
      if (error.status() != Status::DoesNotFit && error.status() != Status::Unsupported) throw;
      failure = std::current_exception();
      outcome =
          error.status() == Status::DoesNotFit ? "does not fit" : fmt::format("is not possible: {}", error.what());
    }
  }

  CompileOptions options;
  Executable executable;
  double seconds = std::numeric_limits<double>::infinity();
  std::exception_ptr failure;
  std::string outcome;
};

}  // namespace

Executable compileFasterStrategy(mlir::ModuleOp graph, const CompileJob& job) {
  Contender streaming(Strategy::WeightStreaming, graph, job);
  Contender pipeline(Strategy::Pipeline, graph, job);
  const bool isPipeline = pipeline.seconds < streaming.seconds;
  Contender& winner = isPipeline ? pipeline : streaming;
  if (job.dumpIr) compile(graph, winner.options, job.dumpFolder());
  if (winner.failure) std::rethrow_exception(winner.failure);
  winner.executable.whyStrategy =
      isPipeline ? "weight streaming " + streaming.outcome : "a pipeline " + pipeline.outcome;
  return std::move(winner.executable);
}

}  // namespace waferloom
