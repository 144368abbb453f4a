#include <ATen/Parallel.h>

#include "frontend/device.h"
#include "trainer/step/backend.h"

namespace waferloom {
namespace {

Tensors widened(Tensors tensors) {
  for (auto& [name, tensor] : tensors) tensor = tensor.to(csx::storedType(tensor.scalar_type()));
  return tensors;
}

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(const Recipe& recipe) : Backend(recipe.seed), learner_(recipe, at::kCPU) {}

  void prepareTraining(const Tensors& /*example*/) override {
    for (const Parameter& parameter : learner_.optimization().parameters()) parameter.value.mutable_grad().reset();
  }

  void prepareValidation(const std::string& name, const Tensors& /*example*/) override {
    passes_[name] = [this](const Tensors& batch) { return learner_.validate(batch); };
  }

  void prepareForward(const std::string& name, const Tensors& /*example*/,
                      const std::vector<std::string>& outputs) override {
    passes_[name] = [this, outputs](const Tensors& batch) { return pick(learner_.infer(batch), outputs); };
  }

  Tensors accumulate(const Tensors& batch) override {
    return run(kAccumulate, [&] { return learner_.accumulate(batch); });
  }

  void update() override {
    run(kUpdate, [&] {
      learner_.update();
      return Tensors();
    });
  }

  Tensors forward(const std::string& name, const Tensors& batch) override {
    if (!passes_.contains(name)) fail(Status::InvalidInput, "no pass named '{}' is prepared", name);
    return run(name, [&] { return passes_.at(name)(batch); });
  }

  Learner& learner() override { return learner_; }
  at::Tensor hostView(const at::Tensor& state) override { return state.detach(); }

 private:
  Tensors run(const std::string& program, const std::function<Tensors()>& step) {
    seedHostGenerator(nextRandomKey(program));
    // Those of a step that failed.
    learner_.takeClosures();
    const Tensors outputs = step();
    for (const StepClosure& closure : learner_.takeClosures()) closure.use(widened(closure.values));
    return widened(outputs);
  }

  Learner learner_;
  std::map<std::string, std::function<Tensors(const Tensors&)>> passes_;
};

}  // namespace

std::unique_ptr<Backend> makeCpuBackend(const Recipe& recipe, const BackendOptions& options) {
  // Once a backward pass has run, it is too late to register csx for a later backend.
  csx::device();
  if (options.engine.threads) at::set_num_threads(*options.engine.threads);
  return std::make_unique<CpuBackend>(recipe);
}

}  // namespace waferloom
