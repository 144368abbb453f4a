#include "trainer/step/traced_step.h"

#include <mlir/IR/BuiltinOps.h>
#include <spdlog/spdlog.h>

#include "frontend/pending.h"
#include "trainer/ranks/ranks.h"
#include "trainer/step/backend.h"
#include "trainer/step/shared_compile.h"

namespace waferloom {

std::string TracedStep::operator()(const std::vector<at::Tensor>& batch, const std::function<void()>& body) {
  std::string difference;
  Ranks::join(options_.mostRanks()).together([&] { difference = traceAndRun(batch, body); });
  return difference;
}

std::string TracedStep::traceAndRun(const std::vector<at::Tensor>& batch, const std::function<void()>& body) {
  const csx::Work work = csx::Work::trace(batch, body);
  try {
    std::string difference = compareWithEarlier(work.outline());
    const bool runs = options_.goal == Goal::Run;
    runs ? csx::runPending() : csx::setPendingAside();
    if (!work.module().getBody()->empty()) {
      SimulatedWafer& wafer = loaded_.find(work, [&] { return prepare(work, batch); });
      if (runs) work.run(wafer);
    }
    return difference;
  } catch (...) {
    work.abandon();
    throw;
  }
}

std::string TracedStep::compareWithEarlier(const csx::Outline& outline) {
  if (++step_ > csx::Outline::kSettledStep) {
    outline.requireRepeats(earlier_.value(), step_);
    return "";
  }
  const std::optional<csx::Outline> first = std::exchange(earlier_, outline);
  return first ? outline.differenceFrom(*first, 1, step_) : "";
}

void TracedStep::restart() {
  step_ = 0;
  earlier_.reset();
}

std::unique_ptr<SimulatedWafer> TracedStep::prepare(const csx::Work& work, const std::vector<at::Tensor>& batch) {
  const std::string name = work.hasBackward() ? Backend::kTraining : "eval";
  const auto first = std::ranges::find_if(batch, [](const at::Tensor& tensor) { return tensor.dim() > 0; });
  CompileJob job = options_.jobFor(name, first == batch.end() ? 1 : first->size(0), work.hasBackward());
  job.step.precision = work.precision();
  if (first != batch.end() && first->dim() == 2 && !first->is_floating_point())
    job.step.tokensPerSample = first->size(1);

  auto wafer = std::make_unique<SimulatedWafer>(options_.engineOfRank(), options_.compile.wafer);
  if (options_.goal == Goal::Validate) {
    validateGraph(work.module(), job.dumpFolder());
    return wafer;
  }
  wafer->keepHostCodeIn(options_.compileFolder() / "host");
  wafer->shareWith(Ranks::ofProcess(), options_.compile.wafers);
  compileOnEachRank(name, [&] {
    Executable executable = compile(work, job);
    std::string digest = executable.sourceDigest;
    if (options_.goal == Goal::Run)
      wafer->load(std::move(executable), work.readsBatch() ? job.reportToAmend() : std::nullopt);
    return digest;
  });
  return wafer;
}

Executable TracedStep::compile(const csx::Work& work, const CompileJob& job) {
  if (!work.readsBatch()) {
    spdlog::warn("The step reads no tensor that it is called with, so it runs beside external memory, unreported");
    return compileOrReuse(work.module(), options_.jobFor(job.name));
  }
  Compiled compiled = compileAndReport(work.module(), job);
  simulatedSamplesPerSecond_ = static_cast<double>(job.step.samples()) / compiled.stepSeconds;
  return std::move(compiled.executable);
}

}  // namespace waferloom
