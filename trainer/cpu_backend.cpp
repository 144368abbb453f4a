#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Parallel.h>

#include "frontend/device.h"
#include "trainer/backend.h"

namespace waferloom {
namespace {

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(const Recipe& recipe) : learner_(recipe, at::kCPU) {}

  void prepareTraining(const Tensors& /*example*/) override {}
  void prepareForward(const std::string& /*name*/, const Tensors& /*example*/,
                      const std::vector<std::string>& /*outputs*/) override {}

  float accumulate(const Tensors& batch) override { return learner_.accumulate(batch).item<float>(); }

  void update() override {
    learner_.update();
    for (const Parameter& parameter : learner_.parameters()) parameter.value.mutable_grad().reset();
  }

  Tensors forward(const std::string& /*name*/, const Tensors& batch) override { return learner_.evaluate(batch); }

  Tensors weights() override {
    Tensors weights;
    for (const Parameter& parameter : learner_.parameters()) weights[parameter.name] = parameter.value.detach().clone();
    return weights;
  }

  Tensors gradients() override {
    Tensors gradients;
    for (const Parameter& parameter : learner_.parameters())
      if (parameter.value.grad().defined()) gradients[parameter.name] = parameter.value.grad().clone();
    return gradients;
  }

  const Learner& learner() const override { return learner_; }

 private:
  Learner learner_;
};

}  // namespace

std::unique_ptr<Backend> makeCpuBackend(const Recipe& recipe, const BackendOptions& options) {
  // Once a backward pass has run, it is too late to register csx for a later backend.
  csx::device();
  if (options.engine.threads) at::set_num_threads(*options.engine.threads);
  at::Generator(at::detail::getDefaultCPUGenerator()).set_current_seed(recipe.seed);
  return std::make_unique<CpuBackend>(recipe);
}

}  // namespace waferloom
