#pragma once

#include "frontend/work.h"
#include "trainer/step/backend_options.h"

namespace waferloom {

/// The step of a training loop that a user has written. Each call is traced, so that optimizers whose state is in
/// Python work, but only a graph that is new is compiled.
class TracedStep {
 public:
  explicit TracedStep(BackendOptions options) : options_(std::move(options)) {}

  /// Traces `body`, and goes as far with it as the goal says. It refuses a graph that changes after the second call.
  /// That call says how its graph differs from the first, if it does.
  std::string operator()(const std::vector<at::Tensor>& batch, const std::function<void()>& body);
  /// For a new loop, whose graph may be another.
  void restart();

  /// By the cost model, once a graph is compiled.
  const std::optional<double>& simulatedSamplesPerSecond() const { return simulatedSamplesPerSecond_; }

 private:
  std::string traceAndRun(const std::vector<at::Tensor>& batch, const std::function<void()>& body);
  std::string compareWithEarlier(const csx::Outline& outline);
  std::unique_ptr<SimulatedWafer> prepare(const csx::Work& work, const std::vector<at::Tensor>& batch);
  Executable compile(const csx::Work& work, const CompileJob& job);

  BackendOptions options_;
  csx::LoadedGraphs loaded_;
  int64_t step_ = 0;
  /// Of the first step, and from the second on of that.
  std::optional<csx::Outline> earlier_;
  std::optional<double> simulatedSamplesPerSecond_;
};

}  // namespace waferloom
